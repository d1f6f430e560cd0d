"""Writes docs/api.md from the docstrings of the public names: make docs"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import jaxops

PAGE = Path(__file__).with_name("api.md")
MODULES = (jaxops, jaxops.compat, jaxops.conventions)
WIDTH = 100
INTRODUCTION = """\
# API reference

`make docs` writes this page from the docstrings, and the tests run its examples.
[Limits](limits.md) lists what raises."""


def exported(module: ModuleType) -> dict[str, Any]:
    """Functions first, and then classes."""
    found = {name: getattr(module, name) for name in module.__all__}
    names = sorted(found, key=lambda name: (inspect.isclass(found[name]), name))
    return {f"{module.__name__}.{n}": found[n] for n in names if not inspect.ismodule(found[n])}


def entries(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """Each public name of a module in full, and after a class its methods and properties."""
    for name, value in exported(module).items():
        yield name, value
        # A convention's methods are for `resize` to call.
        if inspect.isclass(value) and module is not jaxops.conventions:
            for member in vars(value):
                if not member.startswith("_"):
                    yield f"{name}.{member}", getattr(value, member)


def _call(name: str, function: Any) -> str:
    """The signature without annotations, whose text differs between releases of JAX."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    text = name + str(inspect.Signature(parameters)).replace("'", '"')
    return textwrap.fill(text, WIDTH, subsequent_indent="    ", break_on_hyphens=False)


def _markdown(paragraph: str) -> str:
    title, _, body = paragraph.partition(":\n")
    body = textwrap.dedent(body)
    if title == "Example":
        return f"```pycon\n{body}\n```"
    if title == "Returns":
        return f"Returns {body[0].lower()}{body[1:]}"
    if title == "Args":
        rows = re.findall(r"^(\w+): (.*)", re.sub(r"\n +", " ", body), re.MULTILINE)
        table = (f"| `{name}` | {meaning} |" for name, meaning in rows)
        return "\n".join(["| Argument | Meaning |", "|---|---|", *table])
    return paragraph


def _section(name: str, value: Any, *, is_member: bool) -> Iterator[str]:
    yield f"{'####' if is_member else '###'} `{name}`"
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    if callable(value) and not is_error:
        yield f"```\n{_call(name.rpartition('.')[2], value)}\n```"
    yield from map(_markdown, inspect.cleandoc(value.__doc__).split("\n\n"))


def page() -> str:
    contents, sections = ["| Module | Names |", "|---|---|"], []
    for module in MODULES:
        names = exported(module)
        links = (f"[`{n.rpartition('.')[2]}`](#{n.replace('.', '').lower()})" for n in names)
        contents.append(f"| `{module.__name__}` | {', '.join(links)} |")
        sections += [f"## `{module.__name__}`", str(module.__doc__)]
        for name, value in entries(module):
            sections += _section(name, value, is_member=name not in names)
    return "\n\n".join([INTRODUCTION, "\n".join(contents), *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
