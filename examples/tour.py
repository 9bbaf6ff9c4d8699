"""Exact medians and k-th values on built-in data, checked by a sort and timed beside NumPy."""

from __future__ import annotations

import argparse
import sys
import timeit
from collections.abc import Callable, Iterator
from typing import NamedTuple

import ml_dtypes
import numpy as np

import tegula


class Job(NamedTuple):
    title: str
    x: np.ndarray
    axis: int
    k: int | None  # None asks for the median of what is not NaN.


def jobs(scale: int) -> Iterator[Job]:
    random = np.random.default_rng(0)
    weights = 0.02 * random.standard_normal((32 * scale, 4096), dtype=np.float32)
    yield Job("median of each row of weights", weights, 1, 2048)
    yield Job("the same in bfloat16", weights.astype(ml_dtypes.bfloat16), 1, 2048)
    yield Job("threshold that prunes 90%", np.abs(weights).ravel(), 0, weights.size * 9 // 10)
    yield Job("3rd least of 17 readings", random.integers(0, 999, (4096 * scale, 17), "i4"), 1, 3)

    frames = random.normal(1000, 30, (25, 8 * scale, 512)).astype(np.float32)
    yield Job("median of 25 frames", frames.astype(np.uint16), 0, 13)
    frames[random.random(frames.shape) < 0.05] = np.nan
    yield Job("the same with dead pixels", frames, 0, None)


def with_tegula(job: Job) -> tegula.Selection:
    if job.k is None:
        return tegula.nanmedian(job.x, job.axis, keepdims=True)
    return tegula.kthvalue(job.x, job.k, job.axis, keepdims=True)


def sortable(x: np.ndarray) -> np.ndarray:
    return x.astype(np.float32) if x.dtype == ml_dtypes.bfloat16 else x


def with_numpy(job: Job) -> np.ndarray:
    """NumPy's quickest way, which gives no index."""
    if job.k is None:
        return np.nanmedian(job.x, job.axis)
    return np.partition(sortable(job.x), job.k - 1, job.axis)


def is_exact(job: Job) -> bool:
    x = sortable(job.x)
    rank = (np.sum(x == x, job.axis, keepdims=True) - 1) // 2
    if job.k is not None:
        rank[...] = job.k - 1
    indices = np.take_along_axis(np.argsort(x, job.axis, kind="stable"), rank, job.axis)
    values = np.take_along_axis(job.x, indices, job.axis)
    result = with_tegula(job)
    return np.array_equal(result.indices, indices) and result.values.tobytes() == values.tobytes()


def milliseconds(run: Callable[[Job], object], job: Job) -> float:
    return 1e3 * min(timeit.repeat(lambda: run(job), number=1, repeat=3))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="use small arrays")
    scale = 1 if parser.parse_args().quick else 64
    tegula.set_num_threads(1)
    info = tegula.build_info()
    print(f"\ntegula {info['version']} ({info['instruction_set']}) and NumPy, each on one thread\n")
    print(f"{'job':31}{'input':26}{'tegula':>10}{'NumPy':>12}{'gain':>8}  check")
    all_exact = True
    for job in jobs(scale):
        exact = is_exact(job)
        all_exact &= exact
        ours, theirs = milliseconds(with_tegula, job), milliseconds(with_numpy, job)
        print(
            f"{job.title:31}{f'{job.x.dtype} {job.x.shape}':26}{ours:7.2f} ms{theirs:9.2f} ms"
            f"{theirs / ours:7.1f}x  {'exact' if exact else 'WRONG'}"
        )
    return 0 if all_exact else 1


if __name__ == "__main__":
    sys.exit(main())
