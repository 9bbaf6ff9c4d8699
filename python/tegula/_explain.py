"""Shows how a call would run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, cast, overload

from . import _core
from ._arguments import ShapeLike, device_of, dtype_of, optional_integer, shape_of
from ._core import Context, SelectOp, SortQuery, View
from ._move_plans import PLANNERS, MovePlan, plan_move
from ._quantile import Axes, quantile_query
from ._select import Plan

_QUANTILES = ("quantile", "nanquantile")

if TYPE_CHECKING:  # At run time, overloads would keep the extension's objects alive past exit.

    @overload
    def explain(
        op: Literal["kthvalue", "median", "nanmedian", "sort", "topk"],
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
    axis: Axes = -1,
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
        k: For kthvalue, where the default is the middle rank, and for topk.
        device: "cpu" or "cuda".
        options: `q` (0.5 by default) and `method` for the quantiles; `other`, the shape of a second
            operand that is no scalar, for `compare` and `where`;
            `to`, the shape to fill, for `broadcast_to`; `c0` for the layouts; `kind` and
            the extents for `copy_tile`.

    Returns:
        A `Plan` for a selection, and a `MovePlan` for the others.
    """
    known = [*SelectOp.__members__, "sort", "topk", *_QUANTILES, *PLANNERS]
    if op not in known:
        raise ValueError(f"explain: op is {op!r}; pass one of {', '.join(known)}")
    if k is not None and op not in ("kthvalue", "topk"):
        raise ValueError(f"explain: k is {k}, but {op} takes none")
    view = _core.view_to_plan(dtype_of(dtype), shape_of("explain", shape))
    context = Context(device_of("explain", device))
    if op in PLANNERS:
        if axis not in (-1, None):
            raise ValueError(f"explain: axis is {axis}, but {op} takes none")
        return plan_move(op, view, context, options)
    if op in _QUANTILES:
        query, _ = quantile_query(op, options.pop("q", 0.5), axis, options.pop("method", "linear"))
        plan = Plan(*query.plan(view, context))
    else:
        one_axis = optional_integer("explain", "axis", cast(SupportsIndex | None, axis))
        plan = _plan_selection(op, view, one_axis, optional_integer("explain", "k", k), context)
    if options:
        raise TypeError(f"explain: {op} takes no {', '.join(options)}")
    return plan


def _plan_selection(op: str, view: View, axis: int | None, k: int | None, context: Context) -> Plan:
    if op == "topk" and k is None:
        raise TypeError("explain: topk needs k")
    if op in ("sort", "topk"):
        return Plan(*SortQuery(axis, False, k).plan(view, context))
    if k is None:
        median = Plan(*_core.plan_select(view, SelectOp.median, axis, 0, context))
        k = (median.slice_length + 1) // 2
    return Plan(*_core.plan_select(view, SelectOp[op], axis, k, context))
