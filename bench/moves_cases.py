"""The calls that the mask, broadcast and layout benchmarks time, on either device.

A case's share is its traffic, every byte that it must read and write, over its time, relative to
the rate of a plain operation with the same traffic in the same run.
"""

from __future__ import annotations

import argparse
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from timing import Call, print_header, print_row

import tegula

DTYPES = [torch.int8, torch.float16, torch.float32, torch.float64]
COLUMNS = {"aligned": 4096, "ragged": 4099}
INNER_EXTENTS = [2, 3, 5, 16, 33, 100, 1001, 4099]


@dataclass
class Machine:
    device: str
    library: Any  # NumPy or CuPy.
    share: Callable[[torch.Tensor], Any]  # The same memory as an array of that library.
    size: int  # The bytes of a case's main array.

    def random(self, dtype: torch.dtype, *shape: int) -> torch.Tensor:
        """Values on both sides of 0, which repeat with a long odd period."""
        period = (torch.randn(1_000_003, device=self.device) * 40).to(dtype)
        x = self.empty(dtype, *shape)
        for part in x.view(-1).split(len(period)):
            part.copy_(period[: len(part)])
        return x

    def empty(self, dtype: torch.dtype, *shape: int) -> torch.Tensor:
        """Allocated by the array library, so that all rivals have the same pages and alignment."""
        memory = self.library.empty(math.prod(shape) * dtype.itemsize, "uint8")
        return torch.from_dlpack(memory).view(dtype).view(shape)

    def matrix(self, dtype: torch.dtype, cols: int) -> torch.Tensor:
        rows = self.size // dtype.itemsize // 4096 + cols - 4096
        return self.random(dtype, rows, cols)


@dataclass
class Case:
    row: str
    limit: str  # "read", "copy" or "fill".
    traffic: int
    ours: Call
    peers: dict[str, Call]


def _case(
    row: str,
    limit: str,
    call: Callable[..., object],
    *arguments: Any,
    out: Any,
    peers: dict[str, Call],
) -> Case:
    traffic = out.nbytes + sum(x.nbytes for x in arguments if isinstance(x, torch.Tensor))
    return Case(row, limit, traffic, partial(call, *arguments, out=out), peers)


def _pack_with_library(machine: Machine, x: torch.Tensor, other: Any) -> Call:
    xp, array = machine.library, machine.share(x)
    other = machine.share(other) if isinstance(other, torch.Tensor) else other
    options = {"axis": -1} if machine.device == "cpu" else {}  # CuPy packs only whole arrays.
    return lambda: xp.packbits(array > other, bitorder="little", **options)


def _pack_with_torch(x: torch.Tensor, other: Any) -> Call:
    weights = (2 ** torch.arange(8, device=x.device)).to(torch.uint8)
    cols = x.shape[1] // 8 * 8
    return lambda: ((x > other)[:, :cols].view(len(x), -1, 8) * weights).sum(-1, dtype=torch.uint8)


def _unpack_with_library(machine: Machine, mask: torch.Tensor, cols: int) -> Call:
    xp, array = machine.library, machine.share(mask)
    return lambda: xp.unpackbits(array, bitorder="little").reshape(len(array), -1)[:, :cols]


def masks(machine: Machine, dtype: torch.dtype) -> Iterator[Case]:
    for name, cols in COLUMNS.items():
        x, y = machine.matrix(dtype, cols), machine.matrix(dtype, cols).neg_()
        out, mask = machine.empty(dtype, *x.shape), tegula.compare(x, ">", 0)
        for form, other in {"scalar": 0, "array": y}.items():
            peers = {
                "library": _pack_with_library(machine, x, other),
                "torch": _pack_with_torch(x, other),
            }
            yield _case(
                f"compare, {form}, {name}",
                "read",
                tegula.compare,
                x,
                ">",
                other,
                out=mask,
                peers=peers,
            )
        flags = x > 0  # PyTorch has no packed mask, so it is given the bools.
        for form, other in {"scalar": 0, "array": y}.items():
            second = y if form == "array" else x.new_zeros(())
            peers = {"torch": partial(torch.where, flags, x, second, out=out)}
            yield _case(
                f"where, {form}, {name}", "copy", tegula.where, mask, x, other, out=out, peers=peers
            )
        if dtype.itemsize == 1:
            peers = {"library": _unpack_with_library(machine, mask, cols)}
            yield _case(
                f"unpack, {name}", "copy", tegula.unpack_mask, mask, cols, out=flags, peers=peers
            )
            wide = machine.random(dtype, machine.size // mask.shape[1], mask.shape[1]).view(
                torch.uint8
            )
            for form, axis, shape in [("total", None, ()), ("rows", -1, (len(wide),))]:
                count = partial(tegula.count_mask, axis=axis)
                peers = {"library": _count_with_library(machine, wide, axis)}
                yield _case(
                    f"count, {form}, {name}",
                    "read",
                    count,
                    wide,
                    cols,
                    out=machine.empty(torch.int64, *shape),
                    peers=peers,
                )


def _count_with_library(machine: Machine, mask: torch.Tensor, axis: int | None) -> Call:
    xp, array = machine.library, machine.share(mask)
    if hasattr(xp, "bitwise_count"):
        return lambda: xp.bitwise_count(array).sum(axis)
    return lambda: xp.count_nonzero(xp.unpackbits(array).reshape(len(array), -1), axis)


def _copy_peers(machine: Machine, out: torch.Tensor, view: torch.Tensor) -> dict[str, Call]:
    return {
        "library": partial(machine.library.copyto, machine.share(out), machine.share(view)),
        "torch": partial(out.copy_, view),
    }


def broadcasts(machine: Machine, dtype: torch.dtype) -> Iterator[Case]:
    memory = machine.empty(dtype, machine.size // dtype.itemsize)
    for length in INNER_EXTENTS:
        rows = len(memory) // length // 8
        out = memory[: rows * 8 * length].view(rows, 8, length)
        forms = {"splat": (rows, 8, 1), "one row": (length,), "each row 8 times": (rows, 1, length)}
        for form, shape in forms.items():
            x = machine.random(dtype, *shape)
            peers = _copy_peers(machine, out, x.expand(out.shape))
            yield _case(
                f"{form}, inner extent {length}",
                "fill",
                tegula.broadcast_to,
                x,
                out.shape,
                out=out,
                peers=peers,
            )


def layouts(machine: Machine, dtype: torch.dtype) -> Iterator[Case]:
    c0 = 32 // dtype.itemsize
    for name, cols in COLUMNS.items():
        x = machine.matrix(dtype, cols)
        for layout, matrix in {"nz": x, "zn": x.T}.items():
            pack, unpack = getattr(tegula, f"to_{layout}"), getattr(tegula, f"from_{layout}")
            blocked = machine.empty(dtype, *pack(x).shape)
            # The peers copy whole strips between two views, and are spared the padding.
            strips = matrix.shape[1] // c0
            plain = matrix[:, : strips * c0].unflatten(1, (strips, c0)).transpose(0, 1)
            stored = blocked.flatten(1, 2)[:strips, : len(matrix)]
            yield _case(
                f"to_{layout}, {name}",
                "copy",
                pack,
                x,
                out=blocked,
                peers=_copy_peers(machine, stored, plain),
            )
            yield _case(
                f"from_{layout}, {name}",
                "copy",
                unpack,
                blocked,
                x.shape,
                out=x,
                peers=_copy_peers(machine, plain, stored),
            )


FAMILIES = {family.__name__: family for family in (masks, broadcasts, layouts)}

# Takes a case and the peers to time, and returns seconds for "ours", "limit" and each peer.
Timer = Callable[[Case, dict[str, Call]], dict[str, float]]


def parse_arguments(description: str | None, mebibytes: int, *more: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "tables", nargs="*", default=[*FAMILIES, *more], help=", ".join([*FAMILIES, *more])
    )
    parser.add_argument("--mib", type=int, default=mebibytes, help="the size of the main array")
    parser.add_argument("--rows", default="", help="only the rows whose names contain this")
    parser.add_argument("--no-peers", action="store_true")
    return parser.parse_args()


def print_table(
    family: str, machine: Machine, timer: Timer, rows: str = "", peers: bool = True
) -> None:
    """Each cell has the share of the limit, then how many times longer the best peer takes."""
    cells: dict[str, list[str]] = defaultdict(list)
    rates: dict[str, list[float]] = defaultdict(list)
    for dtype in DTYPES:
        for case in FAMILIES[family](machine, dtype):
            if rows not in case.row:
                continue
            times = timer(case, case.peers if peers else {})
            ours, limit = times.pop("ours"), times.pop("limit")
            gain = f", {min(times.values()) / ours:.1f}x" if times else ""
            cells[case.row].append(f"{limit / ours:.0%}{gain}")
            rates[case.limit].append(case.traffic / limit / 1e9)
    print_header(
        f"{family}, {machine.size >> 20} MiB",
        *(str(dtype).removeprefix("torch.") for dtype in DTYPES),
    )
    for row, shown in cells.items():
        print_row(row, *shown, *[""] * (len(DTYPES) - len(shown)))
    limits = (f"{name} {min(found):.0f} to {max(found):.0f}" for name, found in rates.items())
    print(f"\nLimits, in GB/s of traffic: {'; '.join(limits)}.")
