"""Shrinks the activations that autograd saves, with a fixed budget of device memory for each.

A bfloat16 activation keeps its low bytes and 0.6 bytes an element of coded top bytes on the device:
80% of its size, whatever its values. What does not fit spills to host memory.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from tegula import hans

BUDGET = 0.6  # Bytes of `fixed` for each element.
MAX_CORES = 4  # Each core's stream ends with 8448 bytes, which matters for small tensors.
SMALLEST = 1 << 19  # Elements. The weights here are smaller, and are left alone.


class Shrunk(NamedTuple):
    encoded: hans.Encoded
    dtype: torch.dtype
    shape: torch.Size


def shrink(x: torch.Tensor) -> Any:
    if x.numel() < SMALLEST:
        return x
    budget = int(BUDGET * x.numel())
    sizes = hans.safe_sizes(x.shape, x.dtype, fixed_bytes=budget, max_cores=MAX_CORES)
    var = torch.empty(sizes.var, dtype=torch.uint8, pin_memory=x.is_cuda)
    encoded = hans.encode(x, fixed_bytes=budget, max_cores=MAX_CORES, out=(None, None, None, var))
    kept = encoded.pdf.nbytes + encoded.mantissa.nbytes + encoded.fixed.nbytes
    spilled = hans.used_bytes(encoded).var
    print(f"{tuple(x.shape)}: {kept / x.nbytes:.0%} kept, {spilled / x.nbytes:.1%} spilled")
    return Shrunk(encoded, x.dtype, x.shape)


def restore(saved: Any) -> Any:
    if not isinstance(saved, Shrunk):
        return saved
    return hans.decode(*saved.encoded, dtype=saved.dtype, shape=saved.shape)


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layers = [torch.nn.Linear(64, 256), torch.nn.GELU(), torch.nn.Linear(256, 8)]
    model = torch.nn.Sequential(*layers).to(device, torch.bfloat16)
    batch = torch.randn(8192, 64, dtype=torch.bfloat16, device=device)

    def gradients() -> tuple[torch.Tensor, ...]:
        return torch.autograd.grad(model(batch).square().mean(), list(model.parameters()))

    plain = gradients()
    with torch.autograd.graph.saved_tensors_hooks(shrink, restore):
        shrunk = gradients()
    if not all(map(torch.equal, plain, shrunk)):
        raise SystemExit("The gradients differ.")
    print("The gradients are identical to those without compression.")


if __name__ == "__main__":
    main()
