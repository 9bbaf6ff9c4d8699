"""Times rivals side by side and prints Markdown tables."""

from __future__ import annotations

import math
import platform
import re
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

import tegula

Call = Callable[[], object]


def best_times(calls: Mapping[str, Call], budget: float = 0.05) -> dict[str, float]:
    """The best wall time of each call, in seconds.

    The calls take turns over three rounds, so that all meet the same noise. Each gets about
    `budget` seconds, and one that takes over a second sits out the last round.
    """
    best = dict.fromkeys(calls, math.inf)
    for last_round in (False, False, True):
        for name, call in calls.items():
            if last_round and best[name] > 1:
                continue
            deadline = time.perf_counter() + budget / 3
            while True:
                start = time.perf_counter()
                call()
                end = time.perf_counter()
                best[name] = min(best[name], end - start)
                if end > deadline:
                    break
    return best


def geometric_mean(ratios: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(ratios)))))


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    info = tegula.build_info()
    return (
        f"{model[1] if model else platform.machine()}, {info['instruction_set']}, "
        f"tegula {info['version']}, NumPy {np.__version__}"
    )


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
