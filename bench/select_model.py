"""Medians of a real model's weight matrices, checked by torch's stable sort and timed."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from timing import best_times, describe_machine, print_header, print_row

import tegula

AXES = {"each row": 1, "each column": 0, "whole tensor": None}


def check(weight: torch.Tensor, axis: int | None) -> None:
    """All three operators, and ranks at both ends and between."""
    slices = weight.flatten() if axis is None else weight.movedim(axis, 0)
    values, indices = slices.sort(dim=0, stable=True)
    n = len(slices)
    results = [(k, tegula.kthvalue(weight, k, axis)) for k in (1, n // 10 + 1, n - n // 100, n)]
    results += [((n + 1) // 2, op(weight, axis)) for op in (tegula.median, tegula.nanmedian)]
    for k, result in results:
        if not (result.indices.equal(indices[k - 1]) and result.values.equal(values[k - 1])):
            raise SystemExit(f"rank {k} along axis {axis} of {tuple(weight.shape)} is wrong")


def torch_median(weight: torch.Tensor, axis: int | None) -> object:
    return weight.median() if axis is None else weight.median(axis)


def numpy_partition(weight: torch.Tensor, axis: int | None) -> object:
    x = weight.float().numpy()
    return np.partition(x, ((x.size if axis is None else x.shape[axis]) - 1) // 2, axis)


def run_on_all(op: Callable[..., object], weights: list[torch.Tensor], axis: int | None) -> None:
    for weight in weights:
        op(weight, axis)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="openai-community/gpt2")
    tensors = load_file(hf_hub_download(parser.parse_args().model, "model.safetensors"))
    matrices = [tensor for tensor in tensors.values() if tensor.ndim == 2]
    tegula.set_num_threads(1)
    torch.set_num_threads(1)
    print(f"{describe_machine()}, PyTorch {torch.__version__}")
    print(f"{len(matrices)} matrices, {sum(map(torch.numel, matrices)):,} weights; times in ms")

    ops = {"tegula": tegula.median, "np.partition": numpy_partition, "torch.median": torch_median}
    print_header("dtype", "median of", *ops, "gain")
    for dtype in ("float32", "bfloat16"):
        weights = [matrix.to(getattr(torch, dtype), copy=True) for matrix in matrices]
        for title, axis in AXES.items():
            run_on_all(check, weights, axis)
            calls = {name: partial(run_on_all, op, weights, axis) for name, op in ops.items()}
            ours, *peers = best_times(calls, budget=0.1).values()
            cells = [f"{1e3 * time:.0f}" for time in (ours, *peers)]
            print_row(dtype, title, *cells, f"{min(peers) / ours:.1f}x")
    print("\nEvery result equals that of torch's stable sort.")


if __name__ == "__main__":
    main()
