"""compress and decompress on a card, beside a copy and nvCOMP's ANS.

nvCOMP comes from the package nvidia-libnvcomp-cu13 (or -cu12), version 6.
"""

from __future__ import annotations

import ctypes
import importlib.resources
from collections.abc import Callable

import torch
from cuda_timing import describe_card, device_time
from timing import print_header, print_row

import tegula

MIB = 1 << 20
NVCOMP_TYPES = {torch.float8_e4m3fn: 9, torch.float16: 10, torch.bfloat16: 10, torch.float32: 11}
NVCOMP_CHUNKS = (64 << 10, 256 << 10)

Figures = tuple[float, float, float]  # Ratio, and GB/s of encoding and of decoding.


class _Options(ctypes.Structure):
    """The layout of both nvcompBatchedANSCompressOpts_t and its twin for decompression."""

    _fields_ = (("mode", ctypes.c_int), ("data_type", ctypes.c_int), ("rest", ctypes.c_byte * 56))


def _call_nvcomp(library: ctypes.CDLL, name: str, *arguments: object) -> None:
    words = [
        ctypes.c_size_t(a.data_ptr() if isinstance(a, torch.Tensor) else a)
        if isinstance(a, torch.Tensor | int)
        else a
        for a in arguments
    ]
    if status := getattr(library, f"nvcompBatchedANS{name}")(*words):
        raise RuntimeError(f"nvCOMP's {name} failed with status {status}")


def time_nvcomp(library: ctypes.CDLL, x: torch.Tensor, chunk: int) -> Figures:
    """Its batched calls, which neither join the chunks, nor checksum them, nor wait."""
    count, options = x.nbytes // chunk, _Options(0, NVCOMP_TYPES[x.dtype])
    room, encoding, decoding = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_size_t()
    _call_nvcomp(library, "CompressGetMaxOutputChunkSize", chunk, options, ctypes.byref(room))
    for name, size in (("CompressGetTempSize", encoding), ("DecompressGetTempSize", decoding)):
        _call_nvcomp(library, name, count, chunk, options, ctypes.byref(size), x.nbytes, 0)

    def rows(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.data_ptr() + torch.arange(count, device="cuda") * (tensor.nbytes // count)

    scratch = torch.empty(max(encoding.value, decoding.value, 1), dtype=torch.uint8, device="cuda")
    coded = torch.empty(count, -(-room.value // 256) * 256, dtype=torch.uint8, device="cuda")
    out = torch.empty_like(x)
    sizes, coded_sizes, out_sizes, statuses = torch.full((4, count), chunk, device="cuda")
    inputs, chunks, outputs = rows(x), rows(coded), rows(out)
    common = (count, scratch, len(scratch))
    encode = (inputs, sizes, chunk, *common, chunks, coded_sizes, options, statuses, 0)
    decode = (chunks, coded_sizes, sizes, out_sizes, *common, outputs, options, statuses, 0)
    encode_time = device_time(lambda: _call_nvcomp(library, "CompressAsync", *encode))
    decode_time = device_time(lambda: _call_nvcomp(library, "DecompressAsync", *decode))
    assert torch.equal(out.view(torch.uint8), x.view(torch.uint8))
    gigabytes = x.nbytes / 1e9
    return x.nbytes / coded_sizes.sum().item(), gigabytes / encode_time, gigabytes / decode_time


def time_tegula(x: torch.Tensor) -> Figures:
    """Whole calls from Python with `out=`, their waits and checksums included."""
    room = torch.empty(tegula.compress_bound(x), dtype=torch.uint8, device="cuda")
    frame, out = tegula.compress(x), torch.empty_like(x)
    encode_time = device_time(lambda: tegula.compress(x, out=room))
    decode_time = device_time(lambda: tegula.decompress(frame, out=out))
    assert torch.equal(out.view(torch.uint8), x.view(torch.uint8))
    return x.nbytes / len(frame), x.nbytes / encode_time / 1e9, x.nbytes / decode_time / 1e9


def load_nvcomp() -> ctypes.CDLL | None:
    try:
        folder = importlib.resources.files("nvidia.libnvcomp")
    except ModuleNotFoundError:
        print("nvCOMP is not installed, so its columns are empty.")
        return None
    return ctypes.CDLL(str(folder / "lib64" / "libnvcomp.so.6"))


def report(title: str, x: torch.Tensor, nvcomp: ctypes.CDLL | None) -> None:
    out = torch.empty_like(x)
    copy = x.nbytes / device_time(lambda: out.copy_(x)) / 1e9
    rows = [time_tegula(x)]
    if nvcomp:
        tries = [time_nvcomp(nvcomp, x, chunk) for chunk in NVCOMP_CHUNKS]
        rows.append(tuple(map(max, *tries)))
    cells = [f"{ratio:.3f}x, {encode:.0f} / {decode:.0f}" for ratio, encode, decode in rows]
    print_row(title, f"{x.nbytes // MIB} MiB", f"{copy:.0f}", *cells)


def main() -> None:
    print(describe_card())
    nvcomp = load_nvcomp()
    cases: list[tuple[str, torch.dtype, int, Callable[[torch.Tensor], torch.Tensor]]] = [
        ("bf16", torch.bfloat16, 1024, lambda x: x),
        ("bf16", torch.bfloat16, 64, lambda x: x),
        ("bf16", torch.bfloat16, 4, lambda x: x),
        ("bf16 after ReLU", torch.bfloat16, 1024, torch.relu),
        ("f16", torch.float16, 1024, lambda x: x),
        ("f32", torch.float32, 1024, lambda x: x),
        ("e4m3", torch.float8_e4m3fn, 1024, lambda x: x * 3000),
    ]
    print_header("Gaussian", "size", "copy, GB/s", "tegula: ratio, encode / decode", "nvCOMP ANS")
    for title, dtype, mebibytes, shape in cases:
        normal = torch.randn(mebibytes * MIB // dtype.itemsize, device="cuda") * 0.02
        report(title, shape(normal).to(dtype), nvcomp)


if __name__ == "__main__":
    main()
