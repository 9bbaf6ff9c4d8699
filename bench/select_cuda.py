"""Times selection on a card, beside PyTorch and a plain read.

A share of the read counts the output's bytes as well as the input's.
"""

from __future__ import annotations

import argparse
import math
import time
from collections.abc import Callable
from functools import partial

import torch
from cuda_timing import Call, describe_card, device_time, read_rate
from timing import geometric_mean, print_header, print_row

import tegula

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
ROW_LENGTHS = [3, 8, 17, 32, 100, 128, 301, 1024, 4096, 11008, 32768, 50257, 2**17, 2**20]
COLUMN_LENGTHS = [9, 64, 512, 4096, 16384, 2**16, 2**20]
CLIFF_LENGTHS = [(32, 1), (1024, 1), (50257, 1), (2**20, 1), (None, 1), (512, 0), (2**16, 0)]

# Each takes normal noise and every element's position along the axis, scaled to [0, 1).
DATA: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "sorted": lambda noise, at: 6 * at - 3 + 0 * noise,
    "constant": lambda noise, at: 1.5 + 0 * noise,
    "four values": lambda noise, at: noise.floor().clamp(-2, 1),
    "half zeros": lambda noise, at: noise.relu(),
    "30% NaN": lambda noise, at: noise.masked_fill(torch.rand_like(noise) < 0.3, math.nan),
    "periodic": lambda noise, at: (at * at.numel()).round() % 64 + 0 * noise,
    "clustered": lambda noise, at: 1 + 1e-5 * noise,
    "smooth": lambda noise, at: (at * at.numel() / 200).sin() + 0.01 * noise,
}


def shape_of(elements: int, length: int | None, axis: int) -> tuple[int, int]:
    length = length or elements
    count = math.ceil(elements / length)
    return (count, length) if axis == 1 else (length, count)


def torch_time(x: torch.Tensor, axis: int) -> tuple[float, str]:
    """PyTorch's fastest way to the median."""
    length = x.shape[axis]
    ways: dict[str, Call] = {"sort": partial(torch.sort, x, axis)}
    if length == x.numel():  # Along an axis, one block would take a large part of a second.
        ways["median"] = partial(torch.median, x)
    else:
        ways["median"] = partial(torch.median, x, axis)
        ways["kthvalue"] = partial(torch.kthvalue, x, (length + 1) // 2, axis)
    return min((device_time(call), name) for name, call in ways.items())


def compare_shapes(elements: int) -> None:
    cases = [(n, 1) for n in [*ROW_LENGTHS, None]] + [(n, 0) for n in COLUMN_LENGTHS]
    rates, speedups = {}, []
    for name, dtype in DTYPES.items():
        rates[name] = read_rate(torch.randn(elements, device="cuda", dtype=dtype))
        print(f"A plain read of {name}: {rates[name] / 1e9:.0f} GB/s.")
    columns = [f"{name} {what}" for name in DTYPES for what in ("us", "of read", "over PyTorch")]
    print_header("Shape", "Axis", "Route", *columns)
    for length, axis in cases:
        shape, cells = shape_of(elements, length, axis), []
        for name, dtype in DTYPES.items():
            x = torch.randn(shape, device="cuda", dtype=dtype)
            ours = device_time(partial(tegula.median, x, axis))
            theirs, way = torch_time(x, axis)
            moved = x.nbytes + shape[1 - axis] * (x.itemsize + 8)
            speedups.append(theirs / ours)
            share = moved / ours / rates[name]
            cells += [f"{ours * 1e6:.0f}", f"{share:.0%}", f"{theirs / ours:.0f}x {way}"]
        route = tegula.explain("median", shape, "f32", axis=axis, device="cuda").route
        print_row(f"{shape[0]} x {shape[1]}", axis, route, *cells)
    print(f"\nOver PyTorch: {geometric_mean(speedups):.0f}x as a geometric mean,", end=" ")
    print(f"and {min(speedups):.1f}x at least.")


def compare_data(elements: int) -> None:
    """The time of nanmedian on each kind of data, and of kthvalue at each end, over the usual."""
    print_header("Shape", "Axis", "dtype", *DATA, "k = 1", "k = n")
    for length, axis in CLIFF_LENGTHS:
        shape = shape_of(elements, length, axis)
        noise = torch.randn(shape, device="cuda")
        at = (torch.arange(shape[axis], device="cuda") / shape[axis]).unsqueeze(1 - axis)
        for name, dtype in DTYPES.items():
            normal = noise.to(dtype)
            usual = device_time(partial(tegula.nanmedian, normal, axis))
            inputs = (make(noise, at).to(dtype) for make in DATA.values())
            times = [device_time(partial(tegula.nanmedian, x, axis)) for x in inputs]
            times += [
                device_time(partial(tegula.kthvalue, normal, k, axis)) for k in (1, shape[axis])
            ]
            print_row(f"{shape[0]} x {shape[1]}", axis, name, *(f"{t / usual:.1f}" for t in times))


def wall_time(call: Call, count: int = 500) -> float:
    """Seconds a call in a loop, with the host's share."""
    start = time.perf_counter()
    for _ in range(count):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def compare_small_calls() -> None:
    x = torch.randn(128, 301, device="cuda")
    print_header("128 x 301 f32", "Card us", "Python loop us")
    calls: dict[str, Call] = {
        "tegula.kthvalue": partial(tegula.kthvalue, x, 151),
        "torch.kthvalue": partial(torch.kthvalue, x, 151),
        "torch.median": partial(torch.median, x, 1),
    }
    for name, call in calls.items():
        on_card, in_loop = device_time(call), min(wall_time(call) for _ in range(3))
        print_row(name, f"{on_card * 1e6:.1f}", f"{in_loop * 1e6:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", type=int, default=2**26)
    elements = parser.parse_args().elements
    print(f"{describe_card()}\n")
    compare_shapes(elements)
    compare_data(elements)
    compare_small_calls()


if __name__ == "__main__":
    main()
