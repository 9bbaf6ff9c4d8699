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


_READ_SOURCE = r"""
extern "C" __global__ void read_all(const uint4* from, long long vectors, unsigned* sink) {
  const long long first = blockIdx.x * 4LL * blockDim.x + threadIdx.x;
  unsigned all = 0;
  for (int i = 0; i < 4; ++i) {
    const uint4 v = from[min(first + i * blockDim.x, vectors - 1)];
    all ^= v.x ^ v.y ^ v.z ^ v.w;
  }
  if (all == 0x12345678) *sink = all;
}
"""


def read_rate(x: torch.Tensor) -> float:
    """The bytes a second at which a kernel that does nothing else reads the dense tensor `x`."""
    import cupy

    kernel = cupy.RawKernel(_READ_SOURCE, "read_all")
    sink = torch.empty(1, dtype=torch.int32, device=x.device)
    vectors, threads = x.nbytes // 16, 256
    blocks = math.ceil(vectors / (4 * threads))
    arguments = (x.data_ptr(), vectors, sink.data_ptr())
    return 16 * vectors / device_time(lambda: kernel((blocks,), (threads,), arguments))
