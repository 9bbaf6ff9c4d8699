"""Times selection on the CPU through Python, beside its peers. Name sections to run only those."""

from __future__ import annotations

import math
import timeit
from collections.abc import Callable
from functools import partial

import bottleneck
import numpy as np
import torch
from select_data import CLIFFS, ROWS, STRIDED, Layout, cast, normal
from select_harness import as_tensor, run_sections
from timing import Call, best_times, geometric_mean, print_header, print_row

import tegula

LARGE = 2**24
SMALL = 2**16
DTYPES = ["bool", "int8", "float8_e4m3fn", "int16", "float16", "bfloat16", "int32", "float32"]
DTYPES += ["int64", "float64"]


def read(x: np.ndarray) -> Call:
    """NumPy's maximum of bytes runs at the speed of memory."""
    return x.reshape(-1).view(np.uint8).max


def partition(x: np.ndarray, k: int) -> Call:
    """NumPy has no fast order for the dtypes of ml_dtypes, so those go through float32."""
    if x.dtype.isbuiltin == 1:
        return lambda: np.partition(x, k - 1, axis=1)
    return lambda: x.astype(np.float32).partition(k - 1, axis=1)


def median_peers(x: np.ndarray) -> dict[str, Call]:
    k = (x.shape[1] + 1) // 2
    tensor = as_tensor(x)
    return {
        "np.partition": partition(x, k),
        "bottleneck": lambda: bottleneck.median(x.astype(np.float32, copy=False), axis=1),
        "torch.kthvalue": lambda: torch.kthvalue(tensor, k, 1),
        "torch.median": lambda: torch.median(tensor, 1),
        "torch.nanmedian": lambda: torch.nanmedian(tensor, 1),
    }


def route_of(x: np.ndarray) -> str:
    return tegula.explain("median", x.shape, x.dtype, axis=1).route


def peers() -> None:
    """The median of 2^24 normal values, in ns an element. Gain is over the fastest peer."""
    for dtype in ("float32", "bfloat16"):
        data = cast(normal(LARGE), dtype)
        titles = ["route", "tegula", "read", "np.partition", "bottleneck", "best torch", "gain"]
        print_header(f"{dtype} slices of", *titles)
        gains, torch_gains = [], []
        for layout in ROWS + STRIDED:
            x = layout.cut(data)
            rivals = median_peers(x)
            times = best_times({"ours": partial(tegula.median, x, 1), "read": read(x)} | rivals)
            best_torch = min(times[name] for name in rivals if name.startswith("torch"))
            gains.append(min(times[name] for name in rivals) / times["ours"])
            torch_gains.append(best_torch / times["ours"])
            shown = [times[name] for name in ("ours", "read", "np.partition", "bottleneck")]
            cells = [f"{1e9 * time / x.size:.2f}" for time in [*shown, best_torch]]
            print_row(layout, route_of(x), *cells, f"{gains[-1]:.1f}x")
        print(
            f"\nGeometric mean for {dtype}: {geometric_mean(gains):.1f}x the fastest peer, "
            f"{geometric_mean(torch_gains):.0f}x PyTorch."
        )


def grid(
    dtypes: list[str], layouts: list[Layout], ratio: Callable[[np.ndarray], float], digits: int = 1
) -> None:
    for size in (SMALL, LARGE):
        print_header(f"2^{size.bit_length() - 1} elements, slices of", *dtypes)
        arrays = [cast(normal(size), dtype) for dtype in dtypes]
        for layout in layouts:
            if layout.fits(size):
                print_row(layout, *[f"{ratio(layout.cut(x)):.{digits}f}" for x in arrays])


def dtypes() -> None:
    """The gain over np.partition, the least of three ranks: 2%, 50% and 90% of the way."""

    def least_gain(x: np.ndarray) -> float:
        gains = []
        for share in (0.02, 0.5, 0.9):
            k = math.ceil(share * x.shape[1])
            calls = {"ours": partial(tegula.kthvalue, x, k, 1), "peer": partition(x, k)}
            times = best_times(calls, budget=0.005)
            gains.append(times["peer"] / times["ours"])
        return min(gains)

    grid(DTYPES, ROWS + STRIDED, least_gain)


def ends() -> None:
    """The time of the slower of k = 1 and k = n, over that of np.argmin."""

    def ratio(x: np.ndarray) -> float:
        calls = {str(k): partial(tegula.kthvalue, x, k, 1) for k in (1, x.shape[1])}
        times = best_times(calls | {"peer": partial(np.argmin, x, 1)}, budget=0.02)
        return max(times[name] for name in calls) / times["peer"]

    grid(["int8", "int16", "float32", "float64"], ROWS + STRIDED[:3], ratio, digits=2)


def cliffs() -> None:
    """The time of nanmedian on awkward data, over its time on normal data. 2^24 elements."""
    for dtype in ("float32", "bfloat16"):
        print_header(f"{dtype} slices of", *CLIFFS)
        for layout in ROWS + STRIDED:
            x = layout.cut(normal(LARGE))
            inputs = {"normal": x} | {name: change(x) for name, change in CLIFFS.items()}
            times = best_times(
                {name: partial(tegula.nanmedian, cast(y, dtype), 1) for name, y in inputs.items()}
            )
            print_row(layout, *[f"{times[name] / times['normal']:.2f}" for name in CLIFFS])


def threads() -> None:
    """The median of 2^26 float32 values on one thread and two, and the scratch that two use."""

    def on_threads(count: int, x: np.ndarray) -> None:
        tegula.set_num_threads(count)
        tegula.median(x, 1)

    data = normal(4 * LARGE)
    print_header("slices of", "1 thread, GB/s", "2 threads, GB/s", "gain", "scratch, MiB")
    for layout in [*ROWS[1::2], Layout(data.size), *STRIDED[1::2], Layout(data.size // 4, 4)]:
        x = layout.cut(data)
        times = best_times({str(n): partial(on_threads, n, x) for n in (1, 2)}, budget=0.3)
        rates = [f"{x.nbytes / time / 1e9:.1f}" for time in times.values()]
        scratch = tegula.explain("median", x.shape, x.dtype, axis=1).workspace_bytes
        print_row(layout, *rates, f"{times['1'] / times['2']:.2f}x", f"{scratch / 2**20:.1f}")
    tegula.set_num_threads(1)


def calls() -> None:
    """The median of 101 float32 values, in microseconds a call."""
    x = normal(101)
    tensor = torch.from_numpy(x)
    rivals = {
        "tegula, NumPy": partial(tegula.median, x),
        "np.partition": partial(np.partition, x, 50),
        "np.median": partial(np.median, x),
        "bottleneck": partial(bottleneck.median, x),
        "tegula, PyTorch": partial(tegula.median, tensor, 0),
        "torch.median": partial(torch.median, tensor, 0),
    }
    print_header(*rivals)
    print_row(
        *[f"{min(timeit.repeat(c, number=1000, repeat=30)) * 1e3:.2f}" for c in rivals.values()]
    )


if __name__ == "__main__":
    run_sections(__doc__, [peers, dtypes, ends, cliffs, threads, calls])
