"""Inputs and checks that the CPU and the CUDA tests of HANS share."""

import hashlib
from typing import NamedTuple

import ml_dtypes
import numpy as np

DTYPES = [ml_dtypes.bfloat16, np.float16, np.float32]


class Digests(NamedTuple):
    """A call whose buffers Ascend's kernels wrote, on a software model of the device."""

    dtype: str
    count: int
    start: int
    arguments: dict
    sha256: dict


DIGESTS = [
    Digests(
        "bfloat16",
        8_391_616,
        1,
        {"max_cores": 48, "reshuff": False, "fixed_bytes": 4700000, "var_bytes": 4228752},
        {
            "input": "f8ea17b816f02fd7dc582a51b7a12034cc6f0246dda4b3f033fc3f42163783c5",
            "pdf": "727d0818620b61d23a82b931384f3a4a7f7014d83927315197bcded96cfbd470",
            "mantissa": "df78fa0c5e1c5d5d44339d018a205628e390b5c8038821a59ca01aa5121d2897",
            "fixed": "9b564304432b5a86f7bf0fa20e624502ad8c92e0225eded83f596088b24a5461",
            "var": "3263400693d60e9145839b1b0c6254833699f500fbe676c9f9c211e3bea1e710",
        },
    ),
    Digests(
        "float32",
        2_097_472,
        1_000_000_007,
        {"max_cores": 56, "reshuff": True, "fixed_bytes": 2603848, "var_bytes": 64},
        {
            "input": "9013fd3fa6ce70ee7280089cd3031983503a0150d495af442f60200466018a14",
            "pdf": "1db634b3d36a853d277e8b4e7cdacc7b45b8befa727a97aedc2e832504b32ad6",
            "mantissa": "49c67aa38ae7a7168936ad3814766bc2e8268ba5e579dd371ce6a7af8347f20a",
            "fixed": "6489c9b21cbee3cd3ca74b91938120e2b62195267ca367d20937345ea88f77dc",
            "var": "f5a5fd42d16a20302798ef6ed309979b43003d2320d9f0e8ea9831a92759fb4b",
        },
    ),
]


def generate(vector):
    """The bytes of the vector's input."""
    h = (np.arange(vector.count, dtype=np.uint64) + np.uint64(vector.start)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    h = (h ^ h >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    h = (h ^ h >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    h ^= h >> np.uint64(31)
    high = (h >> np.uint64(32)).astype(np.uint32) | np.uint32(0x100000)
    trailing_zeros = np.frexp(high & -high)[1] - 1
    elements = h.view(np.uint8).reshape(-1, 8)[:, : np.dtype(vector.dtype).itemsize].copy()
    elements[:, -1] = 64 - trailing_zeros + 128 * (high >> np.uint32(31))
    assert hashlib.sha256(elements).hexdigest() == vector.sha256["input"]
    return elements.reshape(-1)


def assert_digests(vector, buffers):
    """`buffers` are the four outputs, as NumPy arrays."""
    for name, buffer in zip(("pdf", "mantissa", "fixed", "var"), buffers, strict=True):
        assert hashlib.sha256(buffer).hexdigest() == vector.sha256[name], name


def normal(shape, dtype=ml_dtypes.bfloat16, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32).astype(dtype)
