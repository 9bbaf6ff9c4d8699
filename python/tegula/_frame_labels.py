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
_PARSE_ERRORS = (
    TypeError,
    ValueError,
    SyntaxError,
    LookupError,
    RecursionError,
    OverflowError,
    MemoryError,
)


def _is_torch(dtype: object) -> bool:
    return type(dtype).__module__ == "torch"


def _type_string(dtype: Any) -> str:
    """How a label spells a NumPy type that has no fields."""
    if dtype.itemsize > {"f": _WIDEST, "c": 2 * _WIDEST}.get(dtype.kind, dtype.itemsize):
        raise TypeError("long doubles differ between machines; pass float64 or complex128")
    # The type strings of bfloat16 and its kin do not tell them apart.
    return str(dtype.str if dtype.type.__module__ == "numpy" else dtype.name)


def _description(dtype: Any) -> object:
    """As `dtype.descr`, but with no metadata, and with names for the types that NumPy lacks."""
    if dtype.names is None:
        return _type_string(dtype)
    fields: list[tuple[object, ...]] = []
    end = 0
    for name in dtype.names:
        field, offset, *title = dtype.fields[name]
        if offset < end:
            raise TypeError(
                "its fields overlap or are out of order; "
                "pass numpy.lib.recfunctions.repack_fields(x, recurse=True)"
            )
        if offset > end:
            fields.append(("", f"|V{offset - end}"))
        shape = (field.shape,) if field.shape else ()
        fields.append(
            ((*title, str(name)) if title else str(name), _description(field.base), *shape)
        )
        end = offset + field.itemsize
    if dtype.itemsize > end:
        fields.append(("", f"|V{dtype.itemsize - end}"))
    return fields


def _numpy_dtype(label: str) -> Any:
    """The dtype that `label` names, or None."""
    try:
        if label.startswith("["):
            return np.lib.format.descr_to_dtype(ast.literal_eval(label))
        return np.dtype(label)
    except _PARSE_ERRORS:
        return None


def _numpy_label(dtype: Any) -> str:
    if dtype.names is None and dtype.name in DType.__members__:
        return ""
    if dtype.hasobject:
        raise TypeError("its values lie outside the array; pass numbers or fixed-size records")
    if dtype.itemsize == 0:
        raise TypeError("its elements have no bytes; pass numbers or fixed-size records")
    label = str(_description(dtype))
    if dtype.names is None and dtype.isnative and not issubclass(dtype.type, np.flexible):
        label = dtype.name
    parsed = _numpy_dtype(label)
    if parsed is None or parsed != dtype:
        raise TypeError("no label names it exactly; pass a view of it as plain numbers or bytes")
    return label


@functools.lru_cache(maxsize=256)
def label_of(dtype: Any) -> str:
    """The name of a framework's dtype, or "" if the kernels have that type.

    Equal dtypes have the same label. The TypeError for one that has none gives only the reason.
    """
    if isinstance(dtype, np.dtype):
        return _numpy_label(dtype)
    if not _is_torch(dtype):
        raise TypeError("it is opaque; pass its numbers, as jax.random.key_data gives them")
    name = str(dtype).removeprefix("torch.")
    if name.startswith(("qint", "quint")):
        raise TypeError("its scale lies outside the tensor; pass x.int_repr() or x.dequantize()")
    return "" if name in DType.__members__ else name


def _carrier_of(dtype: Any) -> tuple[str, int]:
    """The name of the type that carries `dtype`, and how many of it make one element."""
    size: int = dtype.itemsize
    if label_of(dtype) in ("complex32", "complex64", "complex128"):
        return f"float{4 * size}", 2
    width = min(size & -size, _WIDEST)
    return f"uint{8 * width}", size // width


def as_carrier(x: Array) -> Array:
    """A view of `x`, which has a label, with one more axis."""
    name, _ = _carrier_of(x.dtype)
    if _is_torch(x.dtype):
        return x.detach().unsqueeze(-1).view(getattr(sys.modules["torch"], name))
    return x[..., None].view(name)


def has_label(dtype: Any, label: str) -> bool:
    try:
        return label_of(dtype) == label
    except TypeError:
        return False


def _parse(label: str, like: Array) -> Any:
    """Raises TypeError unless `label` names a type of this framework that a frame can hold."""
    dtype = vars(sys.modules["torch"]).get(label) if _is_torch(like.dtype) else _numpy_dtype(label)
    label_of(dtype)
    return dtype


def dtype_named(label: str, carrier: DType, shape: Shape, like: Array) -> Any:
    """The dtype that a frame's label names, in the framework of `like`."""
    try:
        dtype = _parse(label, like)
    except TypeError:
        raise TypeError(
            f"decompress: the frame holds dtype {label!r}, which its array's framework lacks; "
            "pass the frame as an array of the framework that made it, "
            f"or read its bits into an out of {carrier.name} and shape {shape}"
        ) from None
    if not shape or _carrier_of(dtype) != (carrier.name, shape[-1]):
        raise CorruptData(
            f"decompress: {carrier.name} of shape {shape} cannot carry dtype {label!r}; "
            "the frame is damaged, so copy it again"
        )
    return dtype


def from_carrier(carrier: Array, dtype: Any) -> Array:
    return carrier.view(dtype)[..., 0]
