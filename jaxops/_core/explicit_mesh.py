"""Ops on arrays whose types say how they are sharded."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import jax
from jax import lax

from jaxops._core.shards import Seam, Shape, cut_along

MeshAxes = tuple[Hashable, ...]


def require_settled(array_type: Any) -> None:
    spec = array_type.sharding.spec
    if spec.reduced or spec.unreduced:
        raise TypeError(
            f"An array of type {array_type} has reduced or unreduced mesh axes, which jaxops does "
            "not take. Remove them with jax.sharding.reshard, or add them after the op."
        )


def _mesh_axes(array_type: Any, axis: int | None) -> MeshAxes:
    entry = None if axis is None else array_type.sharding.spec[axis]
    return entry if isinstance(entry, tuple) else () if entry is None else (entry,)


def parts_in(mesh: Any, names: MeshAxes) -> int:
    return math.prod(mesh.shape[name] for name in names)


def _dividing(array_type: Any, axis: int | None, count: int) -> MeshAxes:
    """The major mesh axes of an array's axis, as many as divide `count`."""
    names = _mesh_axes(array_type, axis)
    while count % parts_in(array_type.sharding.mesh, names):
        names = names[:-1]
    return names


def _spec(rank: int, names: dict[int | None, MeshAxes]) -> jax.P:
    return jax.P(*(names.get(axis) or None for axis in range(rank)))


def is_sharded(array_type: Any) -> bool:
    return any(_mesh_axes(array_type, axis) for axis in range(array_type.ndim))


def _retyped(x: Any, shape: Shape, names: dict[int | None, MeshAxes]) -> Any:
    sharding = x.sharding.update(spec=_spec(len(shape), names))
    return x.update(shape=shape, sharding=sharding, weak_type=False)


def resized_type(x: Any, shape: Shape) -> Any:
    """`x` with new lengths. Each axis stays sharded as far as its length allows."""
    if not is_sharded(x):
        return x.update(shape=shape, weak_type=False)
    return _retyped(x, shape, {a: _dividing(x, a, length) for a, length in enumerate(shape)})


def type_along_seams(x: Any, shape: Shape, seams: Callable[[], Sequence[Seam]]) -> Any:
    """A result that is sharded as its one operand is along the seams, and nowhere else."""
    cut = seams() if is_sharded(x) else ()
    return _retyped(
        x, shape, {s.result_axis: _dividing(x, s.operand_axes[0], s.count) for s in cut}
    )


def with_sharding(x: jax.Array, sharding: Any) -> jax.Array:
    """`x` with the sharding of another type, which only an explicit mesh tells apart."""
    if not sharding.mesh.explicit_axes or jax.typeof(x).sharding == sharding:
        return x
    result: jax.Array = jax.sharding.reshard(x, sharding)
    return result


def whole_along(x: jax.Array, axes: Sequence[int]) -> jax.Array:
    """`x` with these axes whole on every device, as an explicit mesh demands of a gather or pad."""
    array_type = jax.typeof(x)
    if not any(_mesh_axes(array_type, axis) for axis in axes):
        return x
    kept = (axis for axis in range(x.ndim) if axis not in axes)
    names: dict[int | None, MeshAxes] = {axis: _mesh_axes(array_type, axis) for axis in kept}
    return with_sharding(x, array_type.sharding.update(spec=_spec(x.ndim, names)))


def joined(dst: jax.Array, src: jax.Array, seams: Callable[[], Sequence[Seam]]) -> jax.Array:
    """`dst`, also cut where only `src` is, so that writing to it gathers nothing."""
    source, target = jax.typeof(src), jax.typeof(dst)
    if not is_sharded(source):
        return dst
    names: dict[int | None, MeshAxes] = {a: _mesh_axes(target, a) for a in range(dst.ndim)}
    taken = {name for axes in names.values() for name in axes}
    for seam in seams():
        offered = _dividing(source, seam.operand_axes[0], seam.count)
        if not names[seam.result_axis] and taken.isdisjoint(offered):
            names[seam.result_axis] = offered
    return with_sharding(dst, source.sharding.update(spec=_spec(dst.ndim, names)))


def can_partition(result: Any) -> bool:
    """Whether `shard_map` can cut a result of this type, here and now."""
    mesh = result.sharding.mesh
    # JAX cannot resolve symbolic lengths inside one.
    if not mesh.explicit_axes or any(map(jax.export.is_symbolic_dim, result.shape)):
        return False
    try:
        # JAX 0.8 withholds the mesh axis of an eager vmap, even from a program being lowered.
        with jax.sharding.use_abstract_mesh(mesh):
            axes = set(mesh.explicit_axes)
            jax.eval_shape(jax.shard_map(lambda: (), in_specs=(), out_specs=(), axis_names=axes))
    except ValueError:
        return False
    return True


def partitioned(
    run_shard: Callable[..., tuple[jax.Array, ...]], seams: Sequence[Seam], results: Sequence[Any]
) -> Callable[..., list[jax.Array]]:
    """`run_shard(cuts, *shards)` as a function of whole arrays, cut as the first result is."""
    result = results[0]
    mesh = result.sharding.mesh
    cut = [(s, names) for s in seams if (names := _dividing(result, s.result_axis, s.count))]
    cuts = [
        cut_along(names, seam, parts_in(mesh, names), result.shape[seam.result_axis])
        for seam, names in cut
    ]

    # JAX 0.8 cannot lower `axis_index` here inside the caller's own `shard_map`.
    def run_at(positions: Sequence[jax.Array], *shards: jax.Array) -> tuple[jax.Array, ...]:
        pairs = zip(cuts, positions, strict=True)
        return run_shard([replace(each, position=place.squeeze) for each, place in pairs], *shards)

    def run(*arrays: jax.Array) -> list[jax.Array]:
        specs = tuple(
            _spec(array.ndim, {seam.axes[place]: names for seam, names in cut})
            for place, array in enumerate((*arrays, *results))
        )
        in_specs, out_specs = specs[: len(arrays)], specs[len(arrays) :]
        with jax.sharding.use_abstract_mesh(mesh):
            mapped = jax.shard_map(
                run_at,
                in_specs=([jax.P(names) for _, names in cut], *in_specs),
                out_specs=out_specs,
                axis_names=set(mesh.explicit_axes),
                check_vma=False,
            )
            shardings = (result.sharding.update(spec=spec) for spec in in_specs)
            positions = [
                lax.broadcasted_iota(
                    "int32", (parts_in(mesh, names),), 0, out_sharding=jax.P(names)
                )
                for _, names in cut
            ]
            values = mapped(positions, *map(with_sharding, arrays, shardings))
            return [with_sharding(y, r.sharding) for y, r in zip(values, results, strict=True)]

    return run
