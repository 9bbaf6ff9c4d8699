"""Times sort, topk and quantiles on the CPU beside their peers. Name sections to run only those."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import bottleneck
import numpy as np
import torch
from select_data import CLIFFS, ROWS, STRIDED, Layout, cast, normal
from select_harness import as_tensor, run_sections
from timing import Call, best_times, print_header, print_row

import tegula

SIZE = 2**21
DTYPES = ["float32", "bfloat16"]
LAYOUTS = [layout for layout in ROWS + STRIDED if layout.fits(SIZE)]
Race = Callable[[np.ndarray], str]


def race(x: np.ndarray, ours: Call, *peers: Call) -> str:
    """Our time in ns an element, and the gain over the fastest peer."""
    time, *others = best_times(dict(zip("abc", (ours, *peers), strict=False)), budget=0.01).values()
    return f"{1e9 * time / x.size:.2f} ({min(others) / time:.1f}x)"


def table(layouts: list[Layout], races: dict[str, Race], dtypes: list[str] = DTYPES) -> None:
    print_header("slices of", *[f"{dtype} {title}" for dtype in dtypes for title in races])
    arrays = [cast(normal(SIZE), dtype) for dtype in dtypes]
    for layout in layouts:
        print_row(layout, *[run(layout.cut(x)) for x in arrays for run in races.values()])


def widened(x: np.ndarray) -> np.ndarray:
    """NumPy cannot order bfloat16 quickly, nor PyTorch take its quantiles."""
    return x if x.dtype.isbuiltin == 1 else x.astype(np.float32)


def race_sort(x: np.ndarray) -> str:
    return race(
        x,
        partial(tegula.sort, x, 1),
        partial(torch.sort, as_tensor(x), dim=1, stable=True),
        lambda: np.argsort(widened(x), 1, kind="stable"),
    )


def sort() -> None:
    """ns an element, and the gain over the faster of torch.sort and np.argsort, both stable."""
    table(LAYOUTS, {"": race_sort}, [*DTYPES, "float64", "int16"])
    print_header("float32 slices of", *CLIFFS)
    for layout in (Layout(32), Layout(1024), Layout(2**20)):
        x = layout.cut(normal(SIZE))
        print_row(layout, *[race_sort(change(x)) for change in CLIFFS.values()])


def race_topk(k: int, x: np.ndarray) -> str:
    if k > x.shape[1]:
        return ""
    return race(x, partial(tegula.topk, x, k, 1), partial(torch.topk, as_tensor(x), k, 1))


def topk() -> None:
    """ns an element, and the gain over torch.topk."""
    layouts = [Layout(length) for length in (256, 1024, 4096, 50257, 2**20)]
    table(layouts, {f"k={k}": partial(race_topk, k) for k in (1, 8, 128, 2048)})
    print_header("float32 k=50, slices of", *CLIFFS)
    for layout in layouts[::2]:
        x = layout.cut(normal(SIZE))
        print_row(layout, *[race_topk(50, change(x)) for change in CLIFFS.values()])


def race_quantile(name: str, q: list[float], x: np.ndarray) -> str:
    if name == "nanquantile":
        x = CLIFFS["30% NaN"](widened(x)).astype(x.dtype)
    peers = [lambda: getattr(torch, name)(as_tensor(x).float(), torch.tensor(q), 1)]
    # np.nanquantile loops over slices in Python, which takes minutes when they are many.
    if name == "quantile" or x.shape[1] > 1000:
        peers.append(lambda: getattr(np, name)(widened(x), q, 1))
    return race(x, partial(getattr(tegula, name), x, q, 1), *peers)


def quantile() -> None:
    """ns an element, and the gain over the faster of NumPy and PyTorch."""
    quartiles = [0.25, 0.5, 0.75]
    races = {
        "1 q": partial(race_quantile, "quantile", [0.9]),
        "3 q": partial(race_quantile, "quantile", quartiles),
        "3 q, 30% NaN": partial(race_quantile, "nanquantile", quartiles),
    }
    table(LAYOUTS, races)


def stack() -> None:
    """nanquantile 0.5 on axis 0 of 25 x 2048 x 2048 with 5% NaN, beside bottleneck.nanmedian."""
    x = normal(25 * 2048 * 2048).reshape(25, 2048, 2048)
    x[x > 1.645] = np.nan
    print(race(x, partial(tegula.nanquantile, x, 0.5, 0), partial(bottleneck.nanmedian, x, 0)))


def many() -> None:
    """The time of many quantiles over that of tegula.sort."""

    def ratio(count: int, x: np.ndarray) -> str:
        q = np.linspace(0.01, 0.99, count)
        calls = {"q": partial(tegula.quantile, x, q, 1), "sort": partial(tegula.sort, x, 1)}
        times = best_times(calls, budget=0.01)
        return f"{times['q'] / times['sort']:.2f}"

    races = {f"{count} q": partial(ratio, count) for count in (4, 8, 16, 100)}
    table([layout for layout in LAYOUTS if layout.length >= 32], races, ["float32"])


if __name__ == "__main__":
    run_sections(__doc__, [sort, topk, quantile, stack, many])
