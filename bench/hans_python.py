"""The ratios that HANS reaches, and the time of its Python calls on one CPU thread."""

from __future__ import annotations

import ml_dtypes
import numpy as np
from timing import best_times, describe_machine, print_header, print_row

import tegula
from tegula import hans

BF16 = ml_dtypes.bfloat16


def ratio(x: np.ndarray, max_cores: int) -> float:
    encoded = hans.encode(x, max_cores=max_cores, reshuff=True)
    return float(x.nbytes / sum(buffer.nbytes for buffer in encoded))


def print_ratios(normal: np.ndarray) -> None:
    random_bits = np.random.default_rng(1).integers(0, 1 << 16, normal.size, np.uint16)
    data = {
        "bfloat16, normal": normal.astype(BF16),
        "bfloat16, after ReLU": np.maximum(normal, 0).astype(BF16),
        "float16, normal": normal.astype(np.float16),
        "float32, normal": normal,
        "float32, squares": normal**2,
        "bfloat16, random bits": random_bits.view(BF16),
    }
    print_header("data", "2^15 elements", "2^21", "2^21, `max_cores=1`", "2^24")
    for name, x in data.items():
        cases = [(15, 48), (21, 48), (21, 1), (24, 48)]
        print_row(name, *(f"{ratio(x[: 1 << log], cores):.2f}" for log, cores in cases))


def print_times(x: np.ndarray) -> None:
    sizes = hans.safe_sizes(x.shape, x.dtype)
    out = hans.encode(x, fixed_bytes=sizes.fixed)
    restored = np.empty_like(x)
    times = best_times(
        {
            "copyto": lambda: np.copyto(restored.view(np.uint16), x.view(np.uint16)),
            "decode into": lambda: hans.decode(*out, out=restored),
            "encode into": lambda: hans.encode(x, pdf=out.pdf, out=out),
            "copy": lambda: x.view(np.uint16).copy(),
            "decode": lambda: hans.decode(*out, dtype=x.dtype, shape=x.shape),
            "encode": lambda: hans.encode(x),
        },
        budget=0.2,
    )
    print_row(f"{x.nbytes >> 10} KiB", *(f"{time * 1e6:.0f}" for time in times.values()))


def main() -> None:
    print(describe_machine())
    tegula.set_num_threads(1)
    normal = np.random.default_rng(0).standard_normal(1 << 25, np.float32)
    print_ratios(normal[: 1 << 24])
    print_header(
        "bfloat16, microseconds",
        "`np.copyto`",
        "`decode(out=)`",
        "`encode(pdf=, out=)`",
        "`x.copy()`",
        "`decode()`",
        "`encode()`",
    )
    for log in (15, 20, 25):
        print_times(normal[: 1 << log].astype(BF16))


if __name__ == "__main__":
    main()
