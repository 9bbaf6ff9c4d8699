"""Carries elements of a type that the kernels lack as rows of one that they have.

The frame's label then names the real type: complex64 of shape (4,) is stored as float32 of shape
(4, 2) with the label "complex64".
"""

from __future__ import annotations

import ast
import functools
import sys
from typing import Any

import numpy as np

from ._core import CorruptData, DType
from ._frameworks import Array, Shape

_WIDEST = 8


def _is_torch(dtype: object) -> bool:
    return type(dtype).__module__ == "torch"


@functools.lru_cache(maxsize=256)
def label_of(dtype: Any) -> str:
    """The name of a framework's dtype, or "" if the kernels have that type."""
    name: str = str(dtype).removeprefix("torch.") if _is_torch(dtype) else dtype.name
    if name in DType.__members__:
        return ""
    if name.startswith(("qint", "quint")) or getattr(dtype, "hasobject", False):
        raise TypeError(
            f"compress: values of dtype {name} are not wholly in their array's memory; "
            "pass numbers or fixed-size records"
        )
    if _is_torch(dtype) or (dtype.isnative and dtype.kind not in "SU" and dtype.type != np.void):
        return name
    return repr(dtype.descr) if dtype.names is not None else str(dtype.str)


def _carrier_of(dtype: Any) -> tuple[str, int]:
    """The name of the type that carries `dtype`, and how many of it make one element."""
    size: int = dtype.itemsize
    is_complex = dtype.is_complex if _is_torch(dtype) else dtype.kind == "c" and dtype.isnative
    if is_complex and size <= 2 * _WIDEST and "bcomplex" not in str(dtype):
        return f"float{4 * size}", 2
    width = min(size & -size, _WIDEST) or 1
    return f"uint{8 * width}", size // width


def as_carrier(x: Array) -> Array:
    """A view of `x`, which has a label, with one more axis."""
    name, _ = _carrier_of(x.dtype)
    if _is_torch(x.dtype):
        return x.detach().unsqueeze(-1).view(getattr(sys.modules["torch"], name))
    return x[..., None].view(name)


def _parse(label: str, like: Array) -> Any:
    if _is_torch(like.dtype):
        dtype = vars(sys.modules["torch"]).get(label)
        if not isinstance(dtype, type(like.dtype)):
            raise TypeError(label)
    elif label.startswith("["):
        dtype = np.lib.format.descr_to_dtype(ast.literal_eval(label))
    else:
        dtype = np.dtype(label)
    label_of(dtype)  # Refuses types that hold pointers.
    return dtype


def dtype_named(label: str, carrier: DType, shape: Shape, like: Array) -> Any:
    """The dtype that a frame's label names, in the framework of `like`."""
    try:
        dtype = _parse(label, like)
    except (TypeError, ValueError, SyntaxError, LookupError, RecursionError, OverflowError):
        raise TypeError(
            f"decompress: the frame holds dtype {label!r}, which its array's framework lacks; "
            "pass the frame as an array of the framework that made it"
        ) from None
    if not shape or _carrier_of(dtype) != (carrier.name, shape[-1]):
        raise CorruptData(
            f"decompress: {carrier.name} of shape {shape} cannot carry dtype {label!r}; "
            "the frame is damaged, so copy it again"
        )
    return dtype


def from_carrier(carrier: Array, dtype: Any) -> Array:
    return carrier.view(dtype)[..., 0]
