"""Makes a repeated eager call as cheap as one of `jnp`, whose functions are under `jit` too."""

import copy
import functools
import inspect
import os
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import jax

from jaxops._core.arguments import NO_WARNINGS, WarningWithheldError

Function = TypeVar("Function", bound=Callable[..., Any])

# For each function. Each entry is one choice of static arguments, for any shapes.
MAX_PROGRAMS = 1024


def _frozen(value: Any) -> tuple[Any, ...]:
    """Tells 2 from 2.0 and 1 from True, which the checks of arguments do."""
    kind = type(value)
    if kind is tuple or kind is list:
        return kind, *map(_frozen, value)
    return kind, value


def _is_a_value(value: Any) -> bool:
    """An object that equals only itself could change, or be new in every call."""
    if isinstance(value, tuple | list):
        return all(map(_is_a_value, value))
    kind: Any = type(value)
    return value is None or isinstance(value, type) or kind.__hash__ is not object.__hash__


def _program(
    function: Callable[..., Any], count: int, places: list[Any], static: dict[Any, Any]
) -> Callable[..., Any]:
    """Of the arrays. A place is a position among `count` positional arguments, or a keyword."""

    def with_arrays(*arrays: jax.Array) -> Any:
        given = static | dict(zip(places, arrays, strict=True))
        positional = [given.pop(position) for position in range(count)]
        token = NO_WARNINGS.set(True)
        try:
            return function(*positional, **given)
        finally:
            NO_WARNINGS.reset(token)

    with_arrays.__name__ = function.__name__
    return jax.jit(with_arrays, inline=True)


def jit_when_eager(
    *operands: str, numbers: tuple[type, ...] = ()
) -> Callable[[Function], Function]:
    """For a public function. `operands` names the arguments that are not static.

    A call whose operands are on a device then checks and plans once. Any other runs as it stands.
    Operands of the Python types in `numbers` count as on a device, and are traced too.
    """

    def decorate(function: Function) -> Function:
        names = list(inspect.signature(function).parameters)
        operand_places = {*operands, *map(names.index, operands)}
        programs: dict[Hashable, Callable[..., Any]] = {}

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            arrays, places = [], []
            key: list[Any] = [os.environ.get("JAXOPS_BACKEND"), len(args)]
            for place, value in (*enumerate(args), *kwargs.items()):
                if place not in operand_places or value is None:
                    key += place, _frozen(value)
                elif type(value) in numbers or (
                    isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer)
                ):
                    arrays.append(value)
                    places.append(place)
                else:
                    return function(*args, **kwargs)
            try:
                program = programs.get(frozen := (*key, *places))
            except TypeError:  # Such as a NumPy array of sizes, which has no hash.
                program = frozen = None
            if program is None:
                given = dict(enumerate(args)) | kwargs
                static = {place: value for place, value in given.items() if place not in places}
                if frozen is None or not _is_a_value(list(static.values())):
                    return function(*args, **kwargs)
                if len(programs) >= MAX_PROGRAMS:
                    programs.clear()
                # The caller may change a list of sizes before the next shape is traced.
                program = _program(function, len(args), places, copy.deepcopy(static))
                programs[frozen] = program
            try:
                return program(*arrays)
            except WarningWithheldError:
                pass
            # A warning is due in every call, at the caller's line.
            return function(*args, **kwargs)

        return cast(Function, call)

    return decorate
