"""Times sort, topk and quantiles on a card, beside PyTorch and a plain read."""

from __future__ import annotations

import argparse
import math
from functools import partial

import numpy as np
import torch
from cuda_timing import describe_card, device_time, read_rate
from select_cuda import DATA, DTYPES, shape_of
from timing import print_header, print_row

import tegula

ROWS = [(n, 1) for n in (8, 32, 128, 301, 1024, 4096, 11008, 50257, 2**20, None)]
COLUMNS = [(n, 0) for n in (9, 512, 2**16)]
TOPK_LENGTHS = [256, 4096, 50257, 2**17, 2**20]
TOPK_COUNTS = [1, 8, 50, 256, 2048]
FEW_Q = [0.01, 0.5, 0.99]
Q_COUNTS = [8, 20, 101]
TORCH_QUANTILE_ELEMENTS = 15 * 2**20  # Rounded up to whole slices, still within its limit of 2^24.


def normal(shape: tuple[int, ...], dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=dtype)


def compare_sort(elements: int) -> None:
    print("\nsort. Target: 2x torch.sort on rows up to 4096, and never slower.")
    columns = [f"{name} {what}" for name in DTYPES for what in ("us", "over PyTorch")]
    print_header("Shape", "Axis", *columns)
    for length, axis in ROWS + COLUMNS:
        shape, cells = shape_of(elements, length, axis), []
        for dtype in DTYPES.values():
            x = normal(shape, dtype)
            ours = device_time(partial(tegula.sort, x, axis))
            theirs = device_time(partial(torch.sort, x, dim=axis, stable=True))
            cells += [f"{ours * 1e6:.0f}", f"{theirs / ours:.1f}x"]
        print_row(f"{shape[0]} x {shape[1]}", axis, *cells)


def compare_topk(elements: int) -> None:
    print("\ntopk, over torch.topk and as a share of a read. Target: 3x; 60% on long rows.")
    print_header("Shape", "dtype", *(f"k = {k}" for k in TOPK_COUNTS))
    for length in TOPK_LENGTHS:
        for name, dtype in DTYPES.items():
            x = normal(shape_of(elements, length, 1), dtype)
            read, cells = x.nbytes / read_rate(x), []
            for k in TOPK_COUNTS:
                if k > length:
                    cells.append("")
                    continue
                ours = device_time(partial(tegula.topk, x, k))
                theirs = device_time(partial(torch.topk, x, k))
                cells.append(f"{theirs / ours:.1f}x, {read / ours:.0%}")
            print_row(f"{x.shape[0]} x {length}", name, *cells)


def compare_quantiles(elements: int) -> None:
    print("\nf32 quantiles. Targets: 10x PyTorch for up to 3 q; at most 1.5 of our sort for any.")
    peers = [
        (tegula.quantile, torch.quantile, FEW_Q[1:2]),
        (tegula.quantile, torch.quantile, FEW_Q),
        (tegula.nanquantile, torch.nanquantile, FEW_Q),
    ]
    titles = [f"{ours.__name__}, {len(q)} q" for ours, _, q in peers]
    print_header("Shape", "Axis", *titles, *(f"{count} q / sort" for count in Q_COUNTS))
    for length, axis in ROWS + COLUMNS:
        x, cells = normal(shape_of(min(elements, TORCH_QUANTILE_ELEMENTS), length, axis)), []
        for ours, theirs, q in peers:
            their_time = device_time(partial(theirs, x, torch.tensor(q, device="cuda"), axis))
            cells.append(f"{their_time / device_time(partial(ours, x, q, axis)):.1f}x")
        sort = device_time(partial(tegula.sort, x, axis))
        for count in Q_COUNTS:
            many = device_time(partial(tegula.quantile, x, np.linspace(0, 1, count), axis))
            cells.append(f"{many / sort:.2f}")
        print_row(f"{x.shape[0]} x {x.shape[1]}", axis, *cells)


def time_stack() -> None:
    x = normal((25, 2048, 2048))
    x.masked_fill_(torch.rand_like(x) < 0.1, math.nan)
    reads = device_time(partial(tegula.nanquantile, x, 0.5, 0)) * read_rate(x) / x.nbytes
    print(f"\nnanquantile 0.5 of 25 x 2048 x 2048 on axis 0: {reads:.1f} reads. Target: 2.")


def compare_data(elements: int) -> None:
    print("\nThe time on each kind of f32 data, over that on normal noise.")
    print_header("Length", "Call", *DATA)
    calls = {
        "sort": tegula.sort,
        "topk": partial(tegula.topk, k=50),
        "nanquantile": partial(tegula.nanquantile, q=FEW_Q, axis=1),
    }
    for length in (1024, 2**20):
        noise = normal(shape_of(elements, length, 1))
        at = (torch.arange(length, device="cuda") / length).unsqueeze(0)
        for name, call in calls.items():
            usual = device_time(partial(call, noise))
            times = (device_time(partial(call, make(noise, at))) for make in DATA.values())
            print_row(length, name, *(f"{time / usual:.1f}" for time in times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", type=int, default=2**26)
    elements = parser.parse_args().elements
    print(describe_card())
    compare_sort(elements)
    compare_topk(elements)
    compare_quantiles(elements)
    time_stack()
    compare_data(elements)


if __name__ == "__main__":
    main()
