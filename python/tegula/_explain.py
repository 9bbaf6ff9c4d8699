"""Shows how a call would run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import SupportsIndex

from . import _core
from ._arguments import device_of, dtype_of, integer
from ._core import Context, SelectOp
from ._select import Plan


def explain(
    op: str,
    shape: Sequence[SupportsIndex],
    dtype: object,
    *,
    axis: SupportsIndex | None = -1,
    k: SupportsIndex | None = None,
    device: object = "cpu",
) -> Plan:
    """Plans a call on a dense array without running it. The device need not be present.

    Args:
        op: "kthvalue", "median" or "nanmedian".
        shape: The shape of the input.
        dtype: A name such as "float32" or "bf16", or a dtype of NumPy or PyTorch.
        axis: The axis to reduce, or None for the whole array.
        k: The rank, for kthvalue. The default is the middle one.
        device: "cpu" or "cuda".
    """
    if op not in SelectOp.__members__:
        raise ValueError(f"explain: op is {op!r}; pass one of {', '.join(SelectOp.__members__)}")
    if k is not None and op != "kthvalue":
        raise ValueError(f"explain: k is {k}, but {op} takes none")
    extents = tuple(integer("explain", "an extent", extent) for extent in shape)
    view = _core.view_to_plan(dtype_of(dtype), extents)
    axis = None if axis is None else integer("explain", "axis", axis)
    context = Context(device_of("explain", device))
    if k is None:
        k = (
            Plan(*_core.plan_select(view, SelectOp.median, axis, 0, context)).slice_length + 1
        ) // 2
    return Plan(*_core.plan_select(view, SelectOp[op], axis, integer("explain", "k", k), context))
