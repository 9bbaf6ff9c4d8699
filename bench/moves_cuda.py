"""Times masks, broadcast and layouts on a card, beside the limit, PyTorch and CuPy."""

from __future__ import annotations

from functools import partial

import cupy
import torch
from cuda_timing import Call, describe_card, device_time, read_rate
from moves_cases import Case, Machine, parse_arguments, print_table


def time_case(memory: torch.Tensor, case: Case, peers: dict[str, Call]) -> dict[str, float]:
    span, half = memory[: case.traffic // 16 * 16], case.traffic // 256 * 128
    times = {name: device_time(call) for name, call in ({"ours": case.ours} | peers).items()}
    if case.limit == "read":
        return times | {"limit": case.traffic / read_rate(span)}
    copy = partial(memory[:half].copy_, memory[half : 2 * half])
    fill = partial(span.view(torch.int32).fill_, 0x12345678)
    return times | {"limit": device_time(copy if case.limit == "copy" else fill)}


def make_machine(mebibytes: int) -> tuple[Machine, partial[dict[str, float]]]:
    machine = Machine("cuda", cupy, cupy.from_dlpack, mebibytes << 20)
    return machine, partial(time_case, machine.random(torch.int8, 4 * machine.size))


def main() -> None:
    arguments = parse_arguments(__doc__, 256)
    machine, timer = make_machine(arguments.mib)
    print(f"{describe_card()}, CuPy {cupy.__version__}")
    for table in arguments.tables:
        print_table(table, machine, timer, arguments.rows, not arguments.no_peers)


if __name__ == "__main__":
    main()
