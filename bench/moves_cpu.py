"""Times masks, broadcast and layouts on one CPU thread, beside the limit, NumPy and PyTorch."""

from __future__ import annotations

import ctypes
from functools import partial
from typing import Any

import numpy as np
import torch
from moves_cases import FAMILIES, Case, Machine, parse_arguments, print_table
from timing import Call, best_times, describe_machine, print_header, print_row

import tegula

MEMCHR = ctypes.CDLL(None).memchr  # For a byte that is absent, the fastest plain read at hand.


def time_case(memory: Any, case: Case, peers: dict[str, Call]) -> dict[str, float]:
    span, half = memory[: case.traffic], case.traffic // 128 * 64
    limits: dict[str, Call] = {
        "read": partial(MEMCHR, ctypes.c_void_p(span.ctypes.data), 2, ctypes.c_size_t(len(span))),
        "copy": partial(np.copyto, memory[:half], memory[half : 2 * half]),  # memcpy
        "fill": partial(span.fill, 1),  # memset
    }
    return best_times({"ours": case.ours, "limit": limits[case.limit]} | peers, budget=0.03)


def new_output_calls(x: Any) -> dict[str, Call]:
    """Calls whose result has as many bytes as `x`."""
    mask, blocked, column = tegula.compare(x, ">", 0), tegula.to_nz(x), x.reshape(-1, 1)
    column = column[: len(column) // 4]
    return {
        "where": partial(tegula.where, mask, x, 0),
        "broadcast_to": partial(tegula.broadcast_to, column, (len(column), 4)),
        "to_nz": partial(tegula.to_nz, x),
        "from_nz": partial(tegula.from_nz, blocked, x.shape),
        "to_zn": partial(tegula.to_zn, x),
    }


def new_outputs(machine: Machine) -> None:
    x = machine.matrix(torch.float32, 4096)
    print_header(
        f"new output of {machine.size >> 20} MiB: share of `x.copy()`",
        "NumPy array",
        "PyTorch tensor",
    )
    for (name, of_array), of_tensor in zip(
        new_output_calls(x.numpy()).items(), new_output_calls(x).values(), strict=True
    ):
        times = best_times({"copy": x.numpy().copy, "array": of_array, "tensor": of_tensor}, 0.15)
        print_row(name, *(f"{times['copy'] / times[kind]:.0%}" for kind in ("array", "tensor")))


def small_calls(_: Machine) -> None:
    x = np.random.default_rng(0).standard_normal((32, 64), np.float32)
    mask, column = tegula.compare(x, ">", 0), x[:, :1].copy()
    peers: dict[str, tuple[Call, Call]] = {
        "compare": (partial(tegula.compare, x, ">", 0), lambda: np.packbits(x > 0, -1, "little")),
        "where": (
            partial(tegula.where, mask, x, 0),
            lambda: np.where(np.unpackbits(mask, -1, bitorder="little"), x, 0),
        ),
        "broadcast_to": (
            partial(tegula.broadcast_to, column, x.shape),
            lambda: np.broadcast_to(column, x.shape).copy(),
        ),
        "to_nz": (partial(tegula.to_nz, x), lambda: x.reshape(32, 8, 8).transpose(1, 0, 2).copy()),
    }
    print_header("32 x 64 float32, new output", "tegula, us", "NumPy, us")
    for name, (ours, theirs) in peers.items():
        times = best_times({"ours": ours, "theirs": theirs})
        print_row(name, *(f"{seconds * 1e6:.1f}" for seconds in times.values()))


def main() -> None:
    others = {"new": new_outputs, "small": small_calls}
    arguments = parse_arguments(__doc__, 64, *others)
    tegula.set_num_threads(1)
    torch.set_num_threads(1)
    machine = Machine("cpu", np, torch.Tensor.numpy, arguments.mib << 20)
    timer = partial(time_case, np.ones(4 * machine.size, np.uint8))
    print(f"{describe_machine()}, PyTorch {torch.__version__}")
    for table in arguments.tables:
        if table in FAMILIES:
            print_table(table, machine, timer, arguments.rows, not arguments.no_peers)
        else:
            others[table](machine)


if __name__ == "__main__":
    main()
