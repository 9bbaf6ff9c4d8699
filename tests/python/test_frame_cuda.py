import pytest

import tegula
from tegula import CorruptData, compress, compress_bound, decompress

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(
    not (tegula.build_info()["cuda"] and torch.cuda.is_available()), reason="there is no CUDA card"
)


def same_bits(a, b):
    return (a.dtype, a.shape) == (b.dtype, b.shape) and torch.equal(
        a.flatten().view(torch.uint8), b.flatten().view(torch.uint8)
    )


@pytest.mark.parametrize(
    "name", ["bfloat16", "float16", "float32", "float64", "float8_e4m3fn", "complex64", "int32"]
)
def test_the_card_writes_and_reads_the_bytes_of_the_cpu(name):
    x = torch.randn(4000, 5001, device="cuda") * torch.rand(4000, 1, device="cuda") * 30
    x[500:900].relu_()
    x[1000:1400] *= x[1000:1400].abs() > 5
    x[2000:2100] = 7
    x = x.to(getattr(torch, name))
    for view in (x, x[1:], x[::7].T, x[0, 0], x[:0]):
        frame = compress(view)
        assert frame.is_cuda
        assert frame.untyped_storage().nbytes() == len(frame)
        assert torch.equal(frame.cpu(), compress(view.cpu()))
        result = decompress(frame)
        assert result.is_cuda
        assert same_bits(result, view.clone(memory_format=torch.contiguous_format))


def test_more_than_4_gib_makes_the_round_trip():
    x = torch.randn(7 << 29, dtype=torch.bfloat16, device="cuda")
    frame = compress(x)
    assert 1 << 32 < len(frame) < x.nbytes * 2 / 3
    assert torch.equal(decompress(frame), x)


def test_damage_raises_and_leaves_the_card_usable():
    x = torch.randn(1 << 24, dtype=torch.bfloat16, device="cuda")
    frame = compress(x)
    for position in (20, 40, 5000, len(frame) // 2, len(frame) - 1):
        frame[position] ^= 4
        with pytest.raises(CorruptData):
            decompress(frame)
        frame[position] ^= 4
    with pytest.raises(CorruptData, match="ends early"):
        decompress(frame[:-16])
    assert torch.equal(decompress(frame), x)


def test_calls_follow_the_current_stream_and_fill_out():
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1 << 22, device="cuda")
        room = torch.empty(compress_bound(x), dtype=torch.uint8, device="cuda")
        out = torch.empty_like(x)
        torch.cuda._sleep(20_000_000)
        x.normal_()
        frame = compress(x, out=room)
        assert frame.data_ptr() == room.data_ptr()
        assert decompress(frame, out=out) is out
        assert torch.equal(out, x)


def test_an_output_on_another_device_is_refused():
    x = torch.ones(8, device="cuda")
    with pytest.raises(ValueError, match="out is on the CPU"):
        decompress(compress(x), out=x.cpu())
    with pytest.raises(ValueError, match="out is on cuda:0"):
        decompress(compress(x.cpu()), out=x)


@pytest.mark.parametrize("dtype", ["float16", "complex64"])
def test_cupy_arrays_come_back_as_cupy_arrays(dtype):
    cupy = pytest.importorskip("cupy")
    x = cupy.asarray(torch.randn(100_000).numpy().astype(dtype))
    frame = compress(x)
    assert frame.get().tobytes() == compress(x.get()).tobytes()
    assert decompress(frame).get().tobytes() == x.get().tobytes()
