"""Gathers the public names of the mask, broadcast and layout families."""

from ._broadcast import broadcast_to
from ._layout import copy_tile, from_nz, from_zn, to_nz, to_zn
from ._mask import compare, count_mask, pack_mask, unpack_mask, where
from ._move_plans import MovePlan

__all__ = [
    "MovePlan",
    "broadcast_to",
    "compare",
    "copy_tile",
    "count_mask",
    "from_nz",
    "from_zn",
    "pack_mask",
    "to_nz",
    "to_zn",
    "unpack_mask",
    "where",
]
