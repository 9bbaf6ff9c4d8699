"""Shows how a call would run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, overload

from . import _core
from ._arguments import ShapeLike, device_of, dtype_of, integer, optional_integer, shape_of
from ._core import Context, SelectOp, View
from ._move_plans import PLANNERS, MovePlan, plan_move
from ._select import Plan

if TYPE_CHECKING:  # At run time, overloads would keep the extension's objects alive past exit.

    @overload
    def explain(
        op: Literal["kthvalue", "median", "nanmedian"],
        shape: ShapeLike,
        dtype: object,
        *,
        axis: SupportsIndex | None = -1,
        k: SupportsIndex | None = None,
        device: object = "cpu",
    ) -> Plan: ...
    @overload
    def explain(
        op: str, shape: ShapeLike, dtype: object, *, device: object = "cpu", **options: Any
    ) -> Plan | MovePlan: ...


def explain(
    op: str,
    shape: ShapeLike,
    dtype: object,
    *,
    axis: SupportsIndex | None = -1,
    k: SupportsIndex | None = None,
    device: object = "cpu",
    **options: Any,
) -> Plan | MovePlan:
    """Plans a call on a dense array without running it. The device need not be present.

    Args:
        op: The name of a selection, mask, broadcast or layout function, such as "median".
        shape: The shape of the input. For `unpack_mask`, `count_mask`, `from_nz` and `from_zn`,
            that of the plain array which the input stands for.
        dtype: A name such as "float32" or "bf16", or a dtype of NumPy or PyTorch.
        axis: For a selection, the axis to reduce, or None for the whole array.
        k: The rank, for kthvalue. The default is the middle one.
        device: "cpu" or "cuda".
        options: `other`, the shape of a second operand that is no scalar, for `compare` and
            `where`; `to`, the shape to fill, for `broadcast_to`; `c0` for the layouts; `kind` and
            the extents for `copy_tile`.

    Returns:
        A `Plan` for a selection, and a `MovePlan` for the others.
    """
    known = [*SelectOp.__members__, *PLANNERS]
    if op not in known:
        raise ValueError(f"explain: op is {op!r}; pass one of {', '.join(known)}")
    if k is not None and op != "kthvalue":
        raise ValueError(f"explain: k is {k}, but {op} takes none")
    view = _core.view_to_plan(dtype_of(dtype), shape_of("explain", shape))
    context = Context(device_of("explain", device))
    axis = optional_integer("explain", "axis", axis)
    if op in PLANNERS:
        if axis not in (-1, None):
            raise ValueError(f"explain: axis is {axis}, but {op} takes none")
        return plan_move(op, view, context, options)
    if options:
        raise TypeError(f"explain: {op} takes no {', '.join(options)}")
    return _plan_selection(SelectOp[op], view, axis, k, context)


def _plan_selection(
    op: SelectOp, view: View, axis: int | None, k: SupportsIndex | None, context: Context
) -> Plan:
    if k is None:
        median = Plan(*_core.plan_select(view, SelectOp.median, axis, 0, context))
        k = (median.slice_length + 1) // 2
    return Plan(*_core.plan_select(view, op, axis, integer("explain", "k", k), context))
