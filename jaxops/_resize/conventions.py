"""From the names that a caller gives to a convention, one of its methods and that one's flags."""

from enum import Enum
from numbers import Integral
from typing import Any

from jaxops._core.arguments import choice, flag, warn_caller
from jaxops._resize.convention import Convention
from jaxops._resize.like_jax import Jax
from jaxops._resize.like_onnx import Onnx
from jaxops._resize.like_opencv import OpenCV
from jaxops._resize.like_pillow import Pillow
from jaxops._resize.like_tensorflow import TensorFlow, TensorFlow1
from jaxops._resize.like_torch import Torch

CONVENTIONS = {
    convention.name: convention
    for convention in (Torch(), Jax(), TensorFlow(), TensorFlow1(), Onnx(), Pillow(), OpenCV())
}

METHOD_ALIASES = {
    "bilinear": "linear",
    "trilinear": "linear",
    "triangle": "linear",
    "bicubic": "cubic",
    "tricubic": "cubic",
}


def convention_for(like: Any) -> Convention:
    return like if isinstance(like, Convention) else CONVENTIONS[choice("like", like, CONVENTIONS)]


def _warn_if_foreign(convention: Convention, member: Enum) -> None:
    package = type(member).__module__.partition(".")[0]
    owners = [name for name, other in CONVENTIONS.items() if package in other.enum_packages]
    if owners and convention.name not in owners:
        warn_caller(
            f"method={type(member).__name__}.{member.name} comes from {package}, but gives the "
            f"numbers of like={convention.name!r}, which can differ. Use jaxops.resize with "
            f"like={owners[0]!r}, or pass the name {member.name.lower()!r} to keep these."
        )


def _numbered_method(convention: Convention, number: int) -> str:
    if number in convention.constants:
        return convention.constants[number]
    if convention.constants:
        known = ", ".join(f"{key} ({name})" for key, name in convention.constants.items())
        raise ValueError(f"like={convention.name!r} has no method {number}. Use one of {known}.")
    owners = (repr(name) for name, other in CONVENTIONS.items() if other.constants)
    raise ValueError(
        f"method={number} is a number, which each framework reads in its own way. Say whose it is "
        f"with like={' or '.join(owners)}, or use {', '.join(map(repr, convention.methods))}."
    )


def method_for(convention: Convention, method: Any) -> str:
    """The convention's own name for a method. An enum, such as Pillow's, counts by its name."""
    if isinstance(method, Enum):
        name = method_for(convention, method.name)
        _warn_if_foreign(convention, method)
        return name
    if isinstance(method, Integral) and not isinstance(method, bool):
        return _numbered_method(convention, int(method))
    names = {name: name for name in convention.methods} | METHOD_ALIASES | dict(convention.aliases)
    spelling = method.lower().replace("_", "-") if isinstance(method, str) else ""
    if spelling in names:
        return names[spelling]
    if owners := [name for name, other in CONVENTIONS.items() if spelling in other.methods]:
        raise ValueError(
            f"like={convention.name!r} has no method {method!r}. Use one of "
            f"{', '.join(map(repr, convention.methods))}, or like={' or '.join(map(repr, owners))}."
        )
    return choice("method", method, names)


def flag_for(convention: Convention, method: str, name: str, value: Any) -> bool:
    """`value`, if the method accepts it."""
    accepted: tuple[bool, ...] = getattr(convention.methods[method], name)
    is_set = flag(name, value)
    if is_set in accepted:
        return is_set

    def able(candidate: Convention) -> list[str]:
        return [m for m, flags in candidate.methods.items() if is_set in getattr(flags, name)]

    remedies = [f"{'Drop' if is_set else 'Pass'} {name}=True"]
    if able(convention):
        remedies.append(f"use {' or '.join(map(repr, able(convention)))}")
    if others := [like for like, other in CONVENTIONS.items() if method in able(other)]:
        remedies.append(f"use like={' or '.join(map(repr, others))}")
    has = [
        flag_name
        for flag_name, values in vars(convention.methods[method]).items()
        if len(values) > 1
    ]
    raise ValueError(
        f"method={method!r} {'has no' if is_set else 'needs'} {name} in "
        f"like={convention.name!r}, where its flags are: {', '.join(has) or 'none'}. "
        f"{', or '.join(remedies)}. The methods are {', '.join(map(repr, convention.methods))}."
    )
