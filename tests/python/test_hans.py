import json
import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hans_support import DIGESTS, DTYPES, assert_digests, generate, normal
from hypothesis import given, settings
from hypothesis import strategies as st

import tegula
from tegula import _core, hans


def each_variant():
    """Every instruction set, with one thread and with enough to split cores."""
    threads_before = tegula.get_num_threads()
    try:
        for instruction_set in _core.instruction_sets():
            _core.set_instruction_set(instruction_set)
            for threads in (1, 3, 128):
                tegula.set_num_threads(threads)
                yield
    finally:
        _core.set_instruction_set(_core.instruction_sets()[0])
        tegula.set_num_threads(threads_before)


def round_trip(x, **arguments):
    encoded = hans.encode(x, **arguments)
    reshuff = arguments.get("reshuff", False)
    restored = hans.decode(*encoded, dtype=x.dtype, shape=x.shape, reshuff=reshuff)
    assert (restored.dtype, restored.shape) == (x.dtype, x.shape)
    assert restored.tobytes() == x.tobytes()
    return encoded


def blank(sizes):
    return (np.full(256, -1, np.int32), *(np.full(size, 0xA5, np.uint8) for size in sizes))


@pytest.mark.parametrize("vector", DIGESTS, ids=lambda vector: vector.dtype)
def test_large_inputs_give_the_digests_of_ascend(vector):
    x = generate(vector).view(vector.dtype)
    for _ in each_variant():
        assert_digests(vector, round_trip(x, **vector.arguments))


def test_shared_vectors_match_and_decode_in_the_dtypes_of_ascend(shared):
    folder = shared / "vectors/hans"
    for entry in json.loads((folder / "manifest.json").read_text())["vectors"]:
        dtype = dict(zip(["bf16", "fp16", "fp32"], DTYPES, strict=True))[entry["dtype"]]
        x, *buffers = (
            np.fromfile(
                folder / entry["name"] / f"{name}.bin", np.int32 if name == "pdf" else dtype
            )
            for name in ("input", *hans.Encoded._fields)
        )
        names = ("reshuff", "fixed_bytes", "var_bytes", "max_cores")
        pdf = None if entry["statistic"] else buffers[0]
        encoded = hans.encode(x, pdf=pdf, **{name: entry[name] for name in names})
        assert [a.tobytes() for a in encoded] == [a.tobytes() for a in buffers], entry["name"]
        restored = hans.decode(*buffers, dtype=dtype, shape=entry["n"], reshuff=entry["reshuff"])
        assert restored.tobytes() == x.tobytes()


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.integers(0, 60), max_size=3),
    st.sampled_from(DTYPES),
    st.none() | st.integers(512, 60_000),
    st.integers(1, 56),
)
def test_any_bits_of_any_shape_round_trip(shape, dtype, fixed_bytes, max_cores):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    x = np.frombuffer(np.random.default_rng(size).bytes(size), dtype).reshape(shape)
    round_trip(x, fixed_bytes=fixed_bytes, max_cores=max_cores)
    round_trip(x.T, reshuff=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("arguments", [{}, {"max_cores": 1}, {"fixed_bytes": 3_000_001}], ids=str)
def test_outputs_too_large_for_the_cache_round_trip_at_any_alignment(dtype, arguments):
    x = np.tile(normal(1_000_003, dtype), 7)
    expected = round_trip(x, **arguments)
    out = (None, *(np.zeros(buffer.size + 1, np.uint8)[1:] for buffer in expected[1:]))
    encoded = hans.encode(x, max_cores=arguments.get("max_cores", 48), out=out)
    assert all(map(np.array_equal, encoded, expected))
    assert hans.decode(*encoded, out=np.empty(x.size + 1, dtype)[1:]).tobytes() == x.tobytes()


@pytest.mark.parametrize("reshuff", [False, True])
def test_default_buffers_are_smaller_than_the_input(reshuff):
    x = normal(1 << 21)
    encoded = round_trip(x, reshuff=reshuff)
    assert [buffer.dtype for buffer in encoded] == [np.int32, np.uint8, np.uint8, np.uint8]
    assert encoded.var.size == 0
    assert x.nbytes / sum(buffer.nbytes for buffer in encoded) > 1.24


def test_the_counted_pdf_is_the_histogram_of_the_padded_top_bytes():
    x = normal(100_001, np.float16)
    top_bytes = np.pad(x.view(np.uint16) >> 8, (0, -x.size % 64), mode="edge")
    assert np.array_equal(hans.encode(x).pdf, np.bincount(top_bytes, minlength=256))


def test_a_stale_pdf_is_only_read_and_costs_size():
    x = normal(200_000)
    stale = hans.encode(x * x.dtype.type(1e-9)).pdf
    stale.flags.writeable = False
    encoded = round_trip(x, pdf=stale)
    assert encoded.pdf is stale
    assert encoded.fixed.size > hans.encode(x).fixed.size


def test_out_is_filled_and_returned():
    x = normal((300, 500))
    out = blank(hans.safe_sizes(x.shape, x.dtype, fixed_bytes=70_000))
    encoded = hans.encode(x, out=out)
    assert all(a is b for a, b in zip(encoded, out, strict=True))
    used = hans.used_bytes(encoded)
    assert used.var == hans.encode(x, fixed_bytes=70_000).var.size > 0
    assert (out[3][used.var :] == 0xA5).all()
    restored = np.empty_like(x)
    assert hans.decode(*encoded[:3], encoded.var[: used.var], out=restored) is restored
    assert restored.tobytes() == x.tobytes()


def test_a_given_pdf_is_copied_to_the_one_in_out():
    pdf, target = np.arange(256, dtype=np.int32), np.zeros(256, np.int32)
    assert hans.encode(normal(99), pdf=pdf, out=(target, None, None, None)).pdf is target
    assert np.array_equal(target, pdf)


def test_the_pdf_in_out_may_overlap_nothing_but_the_given_pdf_itself():
    x = normal(4096)
    pdf, mantissa = hans.encode(x).pdf, np.zeros(4096, np.uint8)
    with pytest.raises(ValueError, match="mantissa overlaps pdf"):
        hans.encode(x, pdf=pdf, out=(mantissa[:1024].view(np.int32), mantissa, None, None))
    with pytest.raises(ValueError, match="pdf overlaps the input"):
        hans.encode(x, pdf=pdf, out=(x[:512].view(np.int32), None, None, None))
    with pytest.raises(ValueError, match="mantissa overlaps the pdf to copy"):
        hans.encode(x, pdf=mantissa[:1024].view(np.int32), out=(pdf, mantissa, None, None))
    assert x.tobytes() == normal(4096).tobytes()
    assert not mantissa.any()
    assert round_trip(x, pdf=pdf[:], out=(pdf, None, None, None)).pdf is pdf


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_used_bytes_and_decode_take_plain_bytes(kind):
    x = normal(50_000)
    encoded = hans.encode(x, fixed_bytes=20_000)
    plain = [kind(buffer) for buffer in encoded]
    assert hans.used_bytes(plain) == hans.used_bytes(encoded)
    assert hans.decode(*plain, dtype=x.dtype, shape=x.shape).tobytes() == x.tobytes()


def test_fixed_may_be_cut_to_its_used_bytes_under_reshuff():
    x = normal(100_000)
    pdf, mantissa, fixed, _ = encoded = hans.encode(x, reshuff=True, fixed_bytes=200_000)
    cut = fixed[: hans.used_bytes(encoded).fixed].tobytes()
    assert cut == hans.encode(x, reshuff=True).fixed.tobytes()
    restored = hans.decode(pdf, mantissa, cut, b"", dtype="bf16", shape=x.size, reshuff=True)
    assert restored.tobytes() == x.tobytes()


def test_a_small_buffer_is_refused_with_the_size_needed_and_nothing_written():
    x = normal(100_000)
    needed = hans.encode(x, fixed_bytes=40_000).var.size
    out = blank((100_032, 40_000, needed - 1))
    with pytest.raises(
        ValueError, match=f"var has {needed - 1} bytes, but this data needs {needed};"
    ):
        hans.encode(x, out=out)
    assert all(map(np.array_equal, out, blank((100_032, 40_000, needed - 1))))


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"max_cores": 57}, ValueError, "max_cores is 57"),
        ({"fixed_bytes": 511}, ValueError, "pass 512 or more"),
        ({"fixed_bytes": 1e4}, TypeError, "pass one integer"),
        ({"var_bytes": -1}, ValueError, "var_bytes is -1"),
        ({"pdf": np.zeros(256, np.int64)}, TypeError, "pass int32"),
        ({"pdf": np.zeros(512, np.int32)[::2]}, ValueError, "not contiguous"),
        ({"pdf": np.full(256, -1, np.int32)}, ValueError, r"pdf\[0\] is -1"),
        ({"out": np.zeros(4)}, TypeError, "out must be a tuple"),
        ({"out": (None, np.zeros(5, np.uint8), None, None)}, ValueError, "take 128"),
        ({"out": (None, None, np.zeros(600), None), "fixed_bytes": 600}, ValueError, "has 4800"),
        ({"out": (None, None, np.frombuffer(bytes(600)), None)}, ValueError, "read-only"),
    ],
)
def test_wrong_arguments_to_encode_are_refused(arguments, error, text):
    with pytest.raises(error, match=text):
        hans.encode(normal(100), **arguments)


def test_other_dtypes_and_huge_shapes_are_refused():
    with pytest.raises(TypeError, match="the dtype is float64"):
        hans.encode(np.zeros(64))
    with pytest.raises(ValueError, match="code it in parts"):
        hans.encode(np.broadcast_to(np.float16(1), (2**31,)))


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"dtype": "bf16"}, TypeError, "pass both, or out"),
        ({"dtype": "float32", "shape": 100}, tegula.CorruptData, "mantissa has 128 bytes"),
        ({"dtype": "bf16", "shape": (2**20, 2**20)}, ValueError, "code it in parts"),
        ({"dtype": "bf16", "shape": -1}, ValueError, "pass extents of 0 or more"),
        ({"dtype": "float16", "out": normal(100)}, TypeError, "out is bfloat16"),
        ({"shape": (10, 10), "out": normal(100)}, ValueError, r"out has shape \(100,\)"),
        ({"out": normal(200)[::2]}, ValueError, "pass a dense tensor"),
    ],
)
def test_wrong_arguments_to_decode_are_refused(arguments, error, text):
    with pytest.raises(error, match=text):
        hans.decode(*hans.encode(normal(100)), **arguments)


def test_damage_raises_corrupt_data():
    x = normal(100_000)
    encoded = hans.encode(x)
    with pytest.raises(tegula.CorruptData, match="pass the reshuff"):
        hans.decode(*encoded, out=x.copy(), reshuff=True)
    encoded.fixed[0] ^= 1
    with pytest.raises(tegula.CorruptData, match="no HANS header"):
        hans.decode(*encoded, out=x.copy())
    with pytest.raises(tegula.CorruptData, match="no HANS header"):
        hans.used_bytes(encoded)


def test_torch_tensors_give_torch_tensors_with_the_same_bytes():
    torch = pytest.importorskip("torch")
    x = normal((70, 1000))
    tensor = torch.from_numpy(x.view(np.int16)).view(torch.bfloat16).requires_grad_()
    expected = hans.encode(x.T, fixed_bytes=30_000)
    fixed = torch.zeros(15_000, dtype=torch.bfloat16)
    encoded = hans.encode(tensor.T, out=(None, None, fixed, None))
    assert [a.view(torch.uint8).numpy().tobytes() for a in encoded] == [
        a.tobytes() for a in expected
    ]
    assert hans.used_bytes(encoded) == hans.used_bytes(expected)
    assert torch.equal(hans.decode(*encoded, dtype=tensor.dtype, shape=tensor.T.shape), tensor.T)


def test_jax_arrays_give_jax_arrays():
    jax = pytest.importorskip("jax")
    x = jax.numpy.asarray(normal((40, 50)))
    encoded = round_trip(x)
    assert all(isinstance(buffer, jax.Array) for buffer in encoded)
    assert hans.used_bytes(encoded).mantissa == 2048
    assert isinstance(hans.decode(*encoded, dtype=ml_dtypes.bfloat16, shape=2000), jax.Array)


def test_the_example_keeps_its_budget_and_its_gradients(capsys):
    pytest.importorskip("torch")
    runpy.run_path(
        str(Path(__file__).parents[2] / "examples/hans_activations.py"), None, "__main__"
    )
    assert "gradients are identical" in capsys.readouterr().out
