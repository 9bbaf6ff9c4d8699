"""Times the tegula program, from start to exit, beside a NumPy script that does the same job.

Files are in the page cache. The script finds the values alone, by np.partition, which is the
quickest way that NumPy has. "read" is `cat FILE > /dev/null`.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
from timing import best_times, describe_machine, print_header, print_row

PROGRAM = os.environ.get("TEGULA_CLI", Path(__file__).parents[1] / "build/release/cli/tegula")

NUMPY_SCRIPT = """
import sys
import numpy as np

path, axis, output = sys.argv[1], None if sys.argv[2] == "None" else int(sys.argv[2]), sys.argv[3]
if path.endswith(".npy"):
    arrays = [np.load(path, mmap_mode="r")]
else:
    from safetensors import safe_open
    file = safe_open(path, "numpy")
    arrays = (file.get_tensor(name) for name in file.keys())
for x in arrays:
    if x.dtype.kind == "V":
        import ml_dtypes
        x = x.view(ml_dtypes.bfloat16).astype(np.float32)
    rank = ((x.size if axis is None else x.shape[axis]) - 1) // 2
    values = np.partition(x, rank, axis).take(rank, axis)
    if output == "json":
        import json
        print(json.dumps(values.tolist()))
    elif output == "table":
        print(values)
    else:
        np.save(output, values)
"""


class Case(NamedTuple):
    title: str
    path: Path
    axis: int | None
    output: str = "table"  # Or "json", or the name of a file.


def npy_cases(folder: Path) -> Iterator[Case]:
    path = folder / "x.npy"
    x = np.random.default_rng(0).standard_normal((8192, 8192), np.float32)
    np.save(path, x[0, :101])
    yield Case("101 f32", path, None)
    np.save(path, x[:1000, :1000])
    yield Case("1000 x 1000 f32, rows", path, 1)
    np.save(path, x)
    yield Case("8192 x 8192 f32, whole", path, None)
    yield Case("8192 x 8192 f32, rows", path, 1)
    yield Case("8192 x 8192 f32, columns", path, 0)
    np.save(path, x.T)
    yield Case("8192 x 8192 f32, Fortran order, whole", path, None)
    np.save(path, x.astype(">f4"))
    yield Case("8192 x 8192 f32, big-endian, whole", path, None)
    yield Case("8192 x 8192 f32, big-endian, rows", path, 1)
    np.save(path, x.astype(ml_dtypes.bfloat16))
    yield Case("8192 x 8192 bf16, rows", path, 1)
    np.save(path, x.reshape(16, 2048, 2048)[:15])
    yield Case("15 x 2048 x 2048 f32, axis 0, `-o`", path, 0, str(folder / "result.npy"))
    yield Case("15 x 2048 x 2048 f32, axis 0, `--json`", path, 0, "json")


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)


def time_case(case: Case) -> None:
    options = {"table": [], "json": ["--json"]}.get(case.output, ["-f", "-o", case.output])
    tegula = partial(run, PROGRAM, "median", case.path, "--axis", case.axis, *options)
    script = partial(run, sys.executable, "-c", NUMPY_SCRIPT, case.path, case.axis, case.output)
    calls = {
        "read": partial(run, "cat", case.path),
        "one thread": partial(tegula, "-T", 1),
        "all threads": tegula,
        "numpy": script,
    }
    times = best_times(calls, budget=0.1)
    ratio = times["numpy"] / times["one thread"]
    print_row(case.title, *(f"{time * 1e3:.1f}" for time in times.values()), f"{ratio:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="time this Hugging Face model's model.safetensors instead")
    model = parser.parse_args().model
    print(f"{describe_machine()}, {os.cpu_count()} CPUs. Milliseconds for `median`.")
    print_header("File", "read", "tegula -T 1", "tegula", "NumPy script", "NumPy / -T 1")
    if model:
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(model, "model.safetensors"))
        for title, axis in {"whole tensors": None, "last axis": -1, "first axis": 0}.items():
            time_case(Case(f"{model}, {title}", path, axis))
    else:
        with tempfile.TemporaryDirectory() as folder:
            for case in npy_cases(Path(folder)):
                time_case(case)


if __name__ == "__main__":
    main()
