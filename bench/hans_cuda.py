"""Times HANS on a CUDA card, into existing buffers, beside a device copy.

Pass --kernels to see where the time of each call goes.
"""

from __future__ import annotations

import sys

import torch
from cuda_timing import Call, describe_card, device_time
from timing import print_header, print_row

from tegula import hans

GIB = 1 << 30


def print_kernels(call: Call) -> None:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        call()
        torch.cuda.synchronize()
    kernels = [event for event in profile.events() if event.device_time > 0]
    names = [kernel.name.rpartition("namespace)::")[2].partition("(")[0] for kernel in kernels]
    print("   ", *(f"{n[:14]} {k.device_time:.0f}," for n, k in zip(names, kernels, strict=True)))


def time_case(
    name: str,
    x: torch.Tensor,
    max_cores: int = 48,
    fixed_bytes: int | None = None,
    pin_var: bool = False,
) -> None:
    sizes = hans.safe_sizes(x.shape, x.dtype, fixed_bytes=fixed_bytes, max_cores=max_cores)
    var = torch.empty(sizes.var, dtype=torch.uint8, pin_memory=True) if pin_var else None
    out = hans.encode(
        x,
        fixed_bytes=sizes.fixed,
        var_bytes=sizes.var,
        max_cores=max_cores,
        out=(None, None, None, var),
    )
    restored = torch.empty_like(x)
    calls: list[Call] = [
        lambda: hans.decode(*out, out=restored),
        lambda: hans.encode(x, pdf=out.pdf, max_cores=max_cores, out=out),
        lambda: hans.encode(x, max_cores=max_cores, out=out),
    ]
    copy = device_time(lambda: restored.copy_(x))
    restored.zero_()
    times = [device_time(call) for call in calls]
    assert torch.equal(restored.view(torch.uint8), x.view(torch.uint8))
    # A share counts the bytes read and written, which are fewer than a copy's.
    traffic = (x.nbytes + sum(hans.used_bytes(out))) / (2 * x.nbytes)
    cells = [f"{time * 1e6:.0f} ({traffic * copy / time:.0%})" for time in times]
    print_row(name, f"{copy * 1e6:.0f}", *cells)
    if "--kernels" in sys.argv and x.nbytes == GIB:
        for call in calls[::2]:
            print_kernels(call)


def normal(size: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(size // dtype.itemsize, dtype=dtype, device="cuda")


def main() -> None:
    print(f"{describe_card()}. Microseconds, and the share of a copy's memory traffic.")
    print("Targets at 1 GiB of bfloat16: decode 50%, encode with a given pdf 35%.")
    print_header("data", "copy", "decode", "encode, given pdf", "encode, counting")
    for mib in (1, 16, 128):
        time_case(f"{mib} MiB bfloat16", normal(mib << 20))
    x = normal(GIB)
    time_case("1 GiB bfloat16", x)
    time_case("the same, 1 core", x, max_cores=1)
    time_case("the same, streams at odd addresses", x, fixed_bytes=512 + 48 * 7_000_001)
    time_case("the same, fixed of 0.5 n", x, fixed_bytes=x.numel() // 2)
    time_case("the same, and var pinned", x, fixed_bytes=x.numel() // 2, pin_var=True)
    time_case("1 GiB bfloat16 after ReLU", x.relu())
    time_case("1 GiB float16", normal(GIB, torch.float16))
    time_case("1 GiB float32", normal(GIB, torch.float32))


if __name__ == "__main__":
    main()
