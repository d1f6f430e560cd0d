"""All three descriptors are plain values."""

import dataclasses
import functools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import FilterDescriptor, RNNDataDescriptor, TensorDescriptor

# Every field makes a difference somewhere.
MAKERS = [
    lambda: TensorDescriptor("float32", (2, 3)),
    lambda: TensorDescriptor("bfloat16", (2, 3)),
    lambda: TensorDescriptor("float32", (4, 3)),
    lambda: TensorDescriptor("float32", (2, 3), (1, 2)),
    lambda: TensorDescriptor("float32", (2, 3), offset=1),
    lambda: FilterDescriptor("float32", (2, 3, 4)),
    lambda: FilterDescriptor("bfloat16", (2, 3, 4)),
    lambda: FilterDescriptor("float32", (2, 3, 5)),
    lambda: FilterDescriptor("float32", (2, 3, 4), "NHWC"),
    lambda: RNNDataDescriptor("float32", (2, 3)),
    lambda: RNNDataDescriptor("int32", (2, 3)),
    lambda: RNNDataDescriptor("float32", (3, 2)),
    lambda: RNNDataDescriptor("float32", (3, 3)),
    lambda: RNNDataDescriptor("float32", (3, 3), sorted_indices=(1, 0)),
    lambda: RNNDataDescriptor("float32", (2, 3), 4),
    lambda: RNNDataDescriptor("float32", (2, 3), layout="packed"),
    lambda: RNNDataDescriptor("float32", (2, 3), max_length=4),
    lambda: RNNDataDescriptor("float32", (2, 3), padding_fill=-0.0),
    lambda: RNNDataDescriptor("float32", (2, 3), padding_fill=float("nan")),
    lambda: RNNDataDescriptor("bfloat16", (2, 3), padding_fill=float("nan")),
]


@pytest.mark.parametrize("make", MAKERS)
def test_frozen_hashable_and_picklable(make):
    value = make()
    for twin in (make(), pickle.loads(pickle.dumps(value)), dataclasses.replace(value)):
        assert (twin, hash(twin), repr(twin)) == (value, hash(value), repr(value))
    with pytest.raises(dataclasses.FrozenInstanceError):
        value.dtype = np.dtype("int8")


def test_jit_traces_once_for_each_distinct_descriptor():
    traced = []

    @functools.partial(jax.jit, static_argnums=0)
    def zeros(descriptor):
        traced.append(descriptor)
        return jnp.zeros(descriptor.shape, descriptor.dtype)

    for make in MAKERS * 2:
        assert zeros(make()).shape == make().shape
    assert traced == [make() for make in MAKERS]


def test_spellings_of_the_same_descriptor_are_equal():
    assert TensorDescriptor(jnp.float32, [2, 3], np.array([3, 1])) == MAKERS[0]()
    assert FilterDescriptor(np.float32, [2, 3, 4], "nchw") == MAKERS[5]()
    assert RNNDataDescriptor(jnp.float32, jnp.array([2, 3]), max_length=3) == MAKERS[9]()
