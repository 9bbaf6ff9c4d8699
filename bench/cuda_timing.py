"""Times work on a CUDA card."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable

import torch

import tegula

Call = Callable[[], object]

_BUSY_CYCLES_PER_CALL = 150_000  # Longer than Python takes to queue a call.
_MOST_CALLS = 20
_SECONDS_PER_BATCH = 0.002


def device_time(call: Call) -> float:
    """The card's time for one call, in seconds: the median of three batches.

    Each batch is queued behind a busy kernel, so the host's share is hidden. A call that takes
    over 10 ms is timed once.
    """
    call()
    once = _time_batch(call, 1)
    if once > 0.01:
        return once
    count = min(_MOST_CALLS, math.ceil(_SECONDS_PER_BATCH / once))
    return statistics.median(_time_batch(call, count) for _ in range(3))


def _time_batch(call: Call, count: int) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda._sleep(_BUSY_CYCLES_PER_CALL * count)
    start.record()
    for _ in range(count):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / count


def describe_card() -> str:
    return (
        f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}, "
        f"PyTorch {torch.__version__}, tegula {tegula.__version__}"
    )
