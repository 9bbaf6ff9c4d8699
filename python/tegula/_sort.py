"""Stable sort and topk."""

from __future__ import annotations

from typing import SupportsIndex

from ._arguments import integer, optional_integer
from ._call import Call
from ._core import DType, SortQuery
from ._frameworks import CPU, Array
from ._select import Selection, gather_with_gradient

_INT64 = DType.int64


def sort(x: Array, axis: SupportsIndex | None = -1, *, descending: bool = False) -> Selection:
    """Sorts each slice along `axis`, or with None the whole array into one row.

    -0 equals +0 and every NaN ranks above +inf. Equal elements keep their order in both
    directions, so a descending sort is not the ascending one reversed.

    Returns:
        `(values, indices)`, of the array type of `x` and on its device. Each value is the input's
        own bits at its index.
    """
    return _sort(x, optional_integer("sort", "axis", axis), bool(descending), None)


def topk(
    x: Array, k: SupportsIndex, axis: SupportsIndex | None = -1, *, largest: bool = True
) -> Selection:
    """The first `k` of `sort`, descending if `largest`. `k` runs from 0 to the axis's length.

    Ties go to the earlier element, so the answer for k is a prefix of the answer for k + 1. NaNs
    count as the largest.
    """
    return _sort(x, optional_integer("topk", "axis", axis), bool(largest), integer("topk", "k", k))


def _sort(x: Array, axis: int | None, descending: bool, k: int | None) -> Selection:
    call = Call("sort" if k is None else "topk", x)
    framework, context = call.framework, call.context
    view = framework.view(x)
    query = SortQuery(axis, descending, k)
    shape = query.shape(view)
    values, values_view = call.new_output(shape, view.dtype)
    indices, indices_view = call.new_output(shape, _INT64)
    if context is not CPU:
        framework.reserve_workspace(x, context, query.plan(view, context)[-1])
    query.run(view, values_view, indices_view, context)
    if framework.tracks_gradient(x):
        values = gather_with_gradient(x, indices, axis)
    return Selection(framework.result(x, values), framework.result(x, indices))
