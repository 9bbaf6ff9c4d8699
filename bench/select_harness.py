"""What the selection benchmarks that race PyTorch on the CPU share."""

from __future__ import annotations

import argparse
from collections.abc import Callable

import bottleneck
import numpy as np
import torch
from timing import describe_machine

import tegula


def as_tensor(x: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(x.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name))


def run_sections(description: str, sections: list[Callable[[], None]]) -> None:
    """Runs the sections named on the command line, or all, on one thread."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", metavar="|".join(by_name), default=list(by_name))
    parser.add_argument("--instruction-set", choices=tegula._core.instruction_sets())
    arguments = parser.parse_args()
    if arguments.instruction_set:
        tegula._core.set_instruction_set(arguments.instruction_set)
    tegula.set_num_threads(1)
    torch.set_num_threads(1)
    print(f"{describe_machine()}, PyTorch {torch.__version__}, bottleneck {bottleneck.__version__}")
    for name in arguments.sections:
        print(f"\n## {name}\n\n{by_name[name].__doc__}")
        by_name[name]()
