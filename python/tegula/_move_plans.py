"""Plans the calls of the mask, broadcast and layout families, for `explain`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, SupportsIndex

from . import _core
from ._arguments import ShapeLike, optional_integer, shape_of
from ._core import Context, Layout, View
from ._layout import tile_of


class MovePlan(NamedTuple):
    """How a mask, broadcast or layout call would run.

    Attributes:
        route: On the CPU, "cached" or "streamed" stores. On CUDA, "direct".
        method: The form of the call, such as "splat" or "row copy".
        extents: The loops that remain after merging axes, outermost first.
        bytes_read, bytes_written: The least traffic that the call can cause.
        threads: On the CPU, the threads that share the work. On CUDA, the threads in a block.
        workspace_bytes: Always 0.
    """

    route: str
    method: str
    extents: tuple[int, ...]
    bytes_read: int
    bytes_written: int
    threads: int
    workspace_bytes: int


def _second(x: View, other: ShapeLike | None) -> View | int:
    return 0 if other is None else _core.view_to_plan(x.dtype, shape_of("explain", other))


def _compare(x: View, context: Context, other: ShapeLike | None = None) -> _core.MovePlan:
    return _core.plan_compare(x, _second(x, other), context)


def _where(x: View, context: Context, other: ShapeLike | None = None) -> _core.MovePlan:
    return _core.plan_where(x, _second(x, other), context)


def _layout(
    layout: Layout, packs: bool, x: View, context: Context, c0: SupportsIndex | None = None
) -> _core.MovePlan:
    return _core.plan_layout(layout, packs, x, optional_integer("explain", "c0", c0), context)


def _copy_tile(x: View, context: Context, kind: str, **extents: Any) -> _core.MovePlan:
    return _core.plan_copy_tile(kind, tile_of(kind, x, **extents), x.dtype, context)


PLANNERS: dict[str, Callable[..., _core.MovePlan]] = {
    "compare": _compare,
    "where": _where,
    "pack_mask": lambda x, context: _compare(x, context),
    "unpack_mask": lambda x, context: _core.plan_unpack_mask(x.shape, context),
    "count_mask": lambda x, context: _core.plan_count_mask(x.shape, context),
    "broadcast_to": lambda x, context, to: _core.plan_broadcast(
        x, shape_of("explain", to), context
    ),
    "to_nz": partial(_layout, Layout.nz, True),
    "to_zn": partial(_layout, Layout.zn, True),
    "from_nz": partial(_layout, Layout.nz, False),
    "from_zn": partial(_layout, Layout.zn, False),
    "copy_tile": _copy_tile,
}


def plan_move(op: str, x: View, context: Context, options: dict[str, Any]) -> MovePlan:
    try:
        inspect.signature(PLANNERS[op]).bind(x, context, **options)
    except TypeError as error:
        raise TypeError(f"explain: {op} {str(error).replace('missing', 'is missing')}") from None
    plan = PLANNERS[op](x, context, **options)
    return MovePlan(*(getattr(plan, field) for field in MovePlan._fields))
