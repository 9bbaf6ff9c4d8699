"""What the program prints and writes."""

import json
import os
import resource
import signal
import subprocess
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

import numpy as np
import pytest
import safetensors
from cli_support import (
    DTYPES,
    ML_DTYPES,
    PROGRAM,
    SYSTEM_FAILURE,
    WRONG_ARGUMENTS,
    assert_reports,
    assert_same_bits,
    error_of,
    output_of,
    random_array,
    reference,
    report_of,
    saved,
)
from safetensors.numpy import load_file, save_file

ROWS = np.array([[2, 1, 1, 3], [0.1, np.nan, -0.0, -np.inf]], np.float32)
NARROW_FLOATS = [np.dtype("f2"), *ML_DTYPES]


def each_element(folder, x):
    """Arguments under which every element is its own result."""
    return "median", saved(folder, x[:, None]), "--axis", 1, "--dtype", x.dtype.name


def every_value(dtype):
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


def files_in(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_table_of_an_axis(tmp_path):
    assert output_of("kthvalue", saved(tmp_path, ROWS), "-k", 3).splitlines() == [
        "dtype    shape   slice   value  index",
        "float32  (2, 4)  [0, :]    2.0      0",
        "                 [1, :]    0.1      0",
    ]


def test_the_table_of_whole_tensors(tmp_path):
    save_file({"größe": ROWS, "on": np.array([True])}, tmp_path / "x.safetensors")
    assert output_of("median", tmp_path / "x.safetensors").splitlines() == [
        "tensor  dtype    shape   value  index  position",
        "größe   float32  (2, 4)    nan      5  [1, 1]",
        "on      bool     (1,)     True      0  [0]",
    ]


def test_a_long_table_is_abridged_unless_all_is_given(tmp_path):
    arguments = each_element(tmp_path, np.arange(5000))
    *rows, footer = output_of(*arguments).splitlines()[1:]
    assert [row.split()[-2] for row in rows] == ["0", "1", "2", "...", "4997", "4998", "4999"]
    assert "--all" in footer
    rows = output_of(*arguments, "--all").splitlines()[1:]
    assert [int(row.split()[-2]) for row in rows] == list(range(5000))


def test_the_json_report(tmp_path):
    path = saved(tmp_path, ROWS)
    assert report_of("kthvalue", path, "-k", 1, "--keepdims") == {
        "op": "kthvalue",
        "file": str(path),
        "axis": -1,
        "k": 1,
        "results": [
            {
                "tensor": None,
                "dtype": "float32",
                "input_shape": [2, 4],
                "shape": [2, 1],
                "values": [1.0, "-Infinity"],
                "indices": [1, 3],
            }
        ],
        "skipped": [],
    }


@pytest.mark.parametrize(
    ("values", "dtype", "text"),
    [
        ([0.1, -0.0, 1e30, np.nan, np.inf], "f4", '0.1,-0.0,1e+30,"NaN","Infinity"'),
        ([0.1, 5e-324, -2.2250738585072014e-308], "f8", "0.1,5e-324,-2.2250738585072014e-308"),
        ([0.1, 65504, 6e-8], "f2", "0.1,65504.0,6e-08"),
        ([0.1, 448, 96], ML_DTYPES[1], "0.1,448.0,96.0"),
        ([-(2**63), 2**63 - 1], "i8", "-9223372036854775808,9223372036854775807"),
        ([2**64 - 1], "u8", "18446744073709551615"),
        ([True, False], "?", "true,false"),
    ],
)
def test_how_values_are_spelled(tmp_path, values, dtype, text):
    arguments = each_element(tmp_path, np.array(values, dtype))
    assert f'"values":[{text}]' in output_of(*arguments, "--json")


@pytest.mark.parametrize("dtype", NARROW_FLOATS, ids=str)
def test_every_narrow_float_reads_back(tmp_path, dtype):
    x = every_value(dtype)
    assert_reports(report_of(*each_element(tmp_path, x))["results"][0], x, np.zeros(x.size, int))


@pytest.mark.parametrize("dtype", NARROW_FLOATS, ids=str)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_no_narrow_float_has_a_digit_to_spare(tmp_path, dtype):
    x = every_value(dtype)
    x = x[(x > 0) & np.isfinite(x)]
    report = json.loads(output_of(*each_element(tmp_path, x), "--json"), parse_float=Decimal)
    for value, text in zip(x, report["results"][0]["values"], strict=True):
        digits = len(text.normalize().as_tuple().digits)
        if digits == 1 or text == int(value):  # Rounding an integer to zeros saves nothing.
            continue
        for rounding in (ROUND_FLOOR, ROUND_CEILING):
            shorter = Context(digits - 1, rounding).create_decimal_from_float(float(value))
            assert dtype.type(float(shorter)) != value, text


def test_json_of_many_batches_is_the_same_on_any_threads(tmp_path):
    x = random_array(300_001, np.dtype("f4"))
    arguments = each_element(tmp_path, x)
    report = report_of(*arguments, "-T", 3)
    assert_reports(report["results"][0], x, np.zeros(x.size, int))
    assert report == report_of(*arguments, "-T", 1)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_written_files_hold_the_exact_bits(tmp_path, dtype):
    x = random_array((3, 40, 5), dtype)
    values, indices = reference("median", x, 1)
    arguments = "median", saved(tmp_path, x), "--axis", 1, "--dtype", dtype.name, "-o"
    assert output_of(*arguments, tmp_path / "r.npy") == ""
    loaded = np.load(tmp_path / "r.npy")
    assert loaded.dtype == (f"V{dtype.itemsize}" if dtype in ML_DTYPES else dtype)
    assert_same_bits(loaded, values)
    assert_same_bits(np.load(tmp_path / "r.indices.npy"), indices)

    output_of(*arguments, tmp_path / "r.safetensors")
    expected = safetensors.numpy.save({"values": values.copy(), "indices": indices.copy()})
    actual = (tmp_path / "r.safetensors").read_bytes()
    assert dict(safetensors.deserialize(actual)) == dict(safetensors.deserialize(expected))
    assert files_in(tmp_path) == ["r.indices.npy", "r.npy", "r.safetensors", "x.npy"]


def test_results_of_several_tensors_need_a_safetensors_file(tmp_path):
    path = tmp_path / "x.safetensors"
    save_file({"a": ROWS, "b": np.array([3, 1, 2], np.uint8)}, path)
    assert "2 tensors" in error_of(WRONG_ARGUMENTS, "median", path, "-o", tmp_path / "r.npy")
    output_of("nanmedian", path, "--keepdims", "-o", tmp_path / "r.safetensors")
    loaded = {name: x.tolist() for name, x in load_file(tmp_path / "r.safetensors").items()}
    assert loaded == {"a.values": [[1]], "a.indices": [[1]], "b.values": [2], "b.indices": [2]}


@pytest.mark.parametrize("existing", ["r.npy", "r.indices.npy"])
def test_only_force_replaces_a_file(tmp_path, existing):
    arguments = "nanmedian", saved(tmp_path, ROWS), "-o", tmp_path / "r.npy"
    (tmp_path / existing).write_text("precious")
    (tmp_path / existing).chmod(0o600)
    assert f"{existing}: this file exists; pass -f" in error_of(SYSTEM_FAILURE, *arguments)
    assert files_in(tmp_path) == [existing, "x.npy"]
    assert (tmp_path / existing).read_text() == "precious"
    output_of(*arguments, "-f")
    assert np.load(tmp_path / existing) == 1
    assert (tmp_path / existing).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("output", ["x.indices.npy", "x.npy", "soft.npy", "hard.npy"])
def test_not_even_force_replaces_the_input(tmp_path, output):
    path = saved(tmp_path, ROWS, "x.indices.npy")
    (tmp_path / "soft.npy").symlink_to(path)
    (tmp_path / "hard.npy").hardlink_to(path)
    message = error_of(WRONG_ARGUMENTS, "median", path, "-f", "-o", output, cwd=tmp_path)
    assert "this is the input" in message
    assert_same_bits(np.load(path), ROWS)
    assert files_in(tmp_path) == ["hard.npy", "soft.npy", "x.indices.npy"]


@pytest.mark.parametrize(
    ("output", "code", "words"),
    [
        ("r.json", WRONG_ARGUMENTS, "ends in .npy or .safetensors"),
        ("absent/r.npy", SYSTEM_FAILURE, "absent/r.npy: cannot create: No such file"),
        ("folder.npy", SYSTEM_FAILURE, "not a regular file"),
    ],
)
def test_an_output_that_cannot_be_made(tmp_path, output, code, words):
    (tmp_path / "folder.npy").mkdir()
    assert words in error_of(code, "median", saved(tmp_path, ROWS), "-fo", output, cwd=tmp_path)
    assert files_in(tmp_path) == ["folder.npy", "x.npy"]


def test_running_out_of_room_keeps_the_old_files(tmp_path):
    def limit():  # The values fit, and the indices do not.
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    arguments = each_element(tmp_path, np.zeros(1000, np.uint8))
    (tmp_path / "r.npy").write_text("precious")
    message = error_of(SYSTEM_FAILURE, *arguments, "-fo", tmp_path / "r.npy", preexec_fn=limit)
    assert "r.indices.npy: cannot write" in message
    assert files_in(tmp_path) == ["r.npy", "x.npy"]
    assert (tmp_path / "r.npy").read_text() == "precious"


@pytest.mark.parametrize("mishap", ["terminated", "input cut short"])
def test_a_mishap_during_the_work_leaves_nothing(tmp_path, mishap):
    path = tmp_path / "x.npy"
    np.lib.format.open_memmap(path, "w+", "f4", (1 << 18, 1 << 14)).flush()  # All one hole.
    command = [PROGRAM, "kthvalue", path, "-k", "9", "-o", tmp_path / "r.npy"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while len(files_in(tmp_path)) < 3 and process.poll() is None:
            os.sched_yield()
        if mishap == "terminated":
            process.terminate()
            assert process.wait() == -signal.SIGTERM
        else:
            os.truncate(path, 0)
            assert process.wait() == SYSTEM_FAILURE
            assert b"cut short" in process.stderr.read()
    assert files_in(tmp_path) == ["x.npy"]
    path.unlink()


def test_a_full_standard_output_is_an_error(tmp_path):
    with open("/dev/full", "wb") as full:
        message = error_of(SYSTEM_FAILURE, "median", saved(tmp_path, ROWS), stdout=full)
    assert "standard output: cannot write: No space left" in message


def test_a_closed_pipe_ends_the_program_quietly(tmp_path):
    command = [PROGRAM, *map(str, each_element(tmp_path, np.arange(100_000))), "--all"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"dtype")
        process.stdout.close()
        assert process.wait() == -signal.SIGPIPE
        assert process.stderr.read() == b""
