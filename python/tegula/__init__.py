"""Exact tensor kernels at memory speed. Every back end returns the same bits."""

from . import hans
from ._core import AxisError, CorruptData
from ._explain import explain
from ._frame import *  # noqa: F403
from ._moves import *  # noqa: F403
from ._quantile import nanquantile, quantile
from ._runtime import build_info, get_num_threads, set_num_threads
from ._select import Plan, Selection, kthvalue, median, nanmedian
from ._sort import sort, topk

__version__ = build_info()["version"]

__all__ = [
    "AxisError",
    "CorruptData",
    "Plan",
    "Selection",
    "build_info",
    "explain",
    "get_num_threads",
    "hans",
    "kthvalue",
    "median",
    "nanmedian",
    "nanquantile",
    "quantile",
    "set_num_threads",
    "sort",
    "topk",
]
