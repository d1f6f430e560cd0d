"""The docstrings, and the reference that is written from them."""

import inspect
import re

import pytest

import jaxops
from docs import write_api
from jaxops._descriptors import cudnn_library
from tests.docs.pages import run_session

ENTRIES = dict(entry for module in write_api.MODULES for entry in write_api.entries(module))
CALLABLE = [name for name, value in ENTRIES.items() if callable(value)]


def test_the_page_is_up_to_date():
    assert write_api.PAGE.read_text() == write_api.page(), "Run `make docs`."


def reachable(owner, prefix):
    """What a user finds with `dir`, whatever `__all__` says."""
    for name in dir(owner):
        value = getattr(owner, name, None)
        if not name.startswith("_"):
            yield f"{prefix}.{name}"
            is_jaxops = inspect.ismodule(value) and value.__name__.startswith("jaxops.")
            if is_jaxops or name.endswith("Descriptor"):
                yield from reachable(value, f"{prefix}.{name}")


def test_the_page_has_every_public_name():
    headings = re.findall(r"^#+ `(.+)`$", write_api.PAGE.read_text(), re.MULTILINE)
    assert sorted(headings) == sorted(["jaxops", *reachable(jaxops, "jaxops")])


@pytest.mark.parametrize("name", CALLABLE)
def test_the_docstring_has_an_example_that_runs(name):
    docstring = inspect.cleandoc(ENTRIES[name].__doc__)
    assert name.rpartition(".")[2] in docstring.partition("\nExample:\n")[2]
    if name.endswith(".to_cudnn") and not cudnn_library.find():
        pytest.skip("cuDNN is not installed")
    run_session(docstring, name, {})


@pytest.mark.parametrize("name", [name for name in CALLABLE if "Args:" in ENTRIES[name].__doc__])
def test_the_arguments_described_are_those_of_the_signature(name):
    _, _, arguments = inspect.cleandoc(ENTRIES[name].__doc__).partition("Args:")
    described = re.findall(r"^    (\w+): ", arguments.partition("\n\n")[0], re.MULTILINE)
    assert described == list(inspect.signature(ENTRIES[name]).parameters)
