"""Selection by a stable sort, for the tests of the Python package."""

import ml_dtypes  # noqa: F401
import numpy as np

DTYPES = ["bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
DTYPES += ["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"]


def bits(x):
    return np.asarray(x).view(f"u{x.itemsize}")


def random_array(dtype, shape, seed=0):
    """Any bits at all, with about a third of the elements tied."""
    rng = np.random.default_rng(seed)
    size = int(np.prod(shape))
    x = np.frombuffer(rng.bytes(size * np.dtype(dtype).itemsize), f"u{np.dtype(dtype).itemsize}")
    x = np.where(rng.random(size) < 0.3, x[:1], x)
    return (x & 1 if dtype == "bool" else x).view(dtype).reshape(shape)


def numbers(x):
    """`x` in a dtype that NumPy can order, with no value changed."""
    with np.errstate(invalid="ignore"):
        return x.astype(np.float64) if "float" in x.dtype.name else x


def expected_indices(op, x, axis, k=None):
    """With the axis kept. NumPy's stable sort ties the zeros and puts NaNs last, in order."""
    rows = numbers(x)
    order = np.argsort(rows, axis=axis, kind="stable")
    count = np.sum(rows == rows, axis=axis, keepdims=True)
    rank = np.maximum(count - 1, 0) // 2
    if op == "kthvalue":
        rank[...] = k - 1
    elif op == "median":
        rank = np.where(count < x.shape[axis], count, rank)
    return np.take_along_axis(order, rank, axis)


def assert_selected(result, op, x, axis, k=None):
    if axis is None:
        x, axis = x.reshape(-1), 0
    indices = expected_indices(op, x, axis, k)
    assert result.values.dtype == x.dtype.newbyteorder("=")
    assert result.indices.dtype == np.int64
    np.testing.assert_array_equal(result.indices.reshape(indices.shape), indices)
    values = np.take_along_axis(x, indices, axis).astype(result.values.dtype)
    np.testing.assert_array_equal(bits(result.values).reshape(indices.shape), bits(values))
