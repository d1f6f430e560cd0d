"""The examples in the docstrings and the manual."""

import doctest
from pathlib import Path

import jax
import pytest

import jaxops

MANUAL = Path(__file__).parents[2] / "docs/descriptors.md"
CLASSES = [jaxops.TensorDescriptor, jaxops.FilterDescriptor, jaxops.RNNDataDescriptor]
TEXTS = {kind.__name__: kind.__doc__ for kind in CLASSES} | {"manual": MANUAL.read_text()}


@pytest.mark.parametrize("name", TEXTS)
def test_examples(name):
    examples = doctest.DocTestParser().get_doctest(
        TEXTS[name].replace("```", ""), {}, name, None, 0
    )
    with jax.enable_x64(False):
        results = doctest.DocTestRunner().run(examples)
    assert results.attempted > 0
    assert results.failed == 0
