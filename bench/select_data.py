"""The shapes and data that the selection benchmarks share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes  # noqa: F401  Gives NumPy the names of bfloat16 and fp8.
import numpy as np


@dataclass(frozen=True)
class Layout:
    """Slices of `length` elements. `inner` is the extent after their axis: 0 takes all there is."""

    length: int
    inner: int = 1

    def cut(self, data: np.ndarray) -> np.ndarray:
        """As much of flat `data` as fits, shaped so that the slices lie along axis 1."""
        inner = self.inner or data.size // self.length
        outer = data.size // (self.length * inner)
        shape = (outer, self.length, inner) if self.inner != 1 else (outer, self.length)
        return data[: outer * self.length * inner].reshape(shape)

    def fits(self, size: int) -> bool:
        return self.length * (self.inner or 2) <= size

    def __str__(self) -> str:
        inner = {0: ", strided", 1: ""}.get(self.inner, f", inner {self.inner}")
        return f"{self.length:,}{inner}"


ROWS = [Layout(n) for n in (3, 9, 32, 128, 301, 1024, 4096, 32768, 65536, 2**20, 2**24)]
STRIDED = [Layout(n, 0) for n in (9, 64, 512, 16384, 2**20)] + [Layout(25, 3), Layout(4099, 3)]


def cast(values: np.ndarray, dtype: str) -> np.ndarray:
    """Integers are scaled so that normal data uses most of their range."""
    if dtype == "bool":
        return values > 0
    if "int" in dtype:
        limits = np.iinfo(dtype)
        values = (np.clip(values.astype("f8"), -3.99, 3.99) + 4) / 8
        values = values * (float(limits.max) - limits.min) + limits.min
    return values.astype(dtype)


def normal(size: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(size, dtype=np.float32)


def _replace(x: np.ndarray, share: float, value: float) -> np.ndarray:
    return np.where(np.random.default_rng(1).random(x.shape) < share, np.float32(value), x)


def _periodic(x: np.ndarray) -> np.ndarray:
    position = np.arange(x.shape[1]).reshape((-1,) + (1,) * (x.ndim - 2))
    return np.broadcast_to(position % 64, x.shape).astype(np.float32, order="C")


# Each turns normal data, with its slices along axis 1, into data that slows some algorithm down.
CLIFFS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sorted": lambda x: np.sort(x, axis=1),
    "constant": np.ones_like,
    "four values": lambda x: np.digitize(x, [-0.6745, 0, 0.6745]).astype(np.float32),
    "half zeros": lambda x: _replace(x, 0.5, 0),
    "30% NaN": lambda x: _replace(x, 0.3, np.nan),
    "periodic": _periodic,
    "clustered": lambda x: x + np.float32(10_000),
}
