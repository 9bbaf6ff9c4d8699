import numpy as np
import pytest
from hans_support import DIGESTS, assert_digests, generate

import tegula
from tegula import hans

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(
    not (tegula.build_info()["cuda"] and torch.cuda.is_available()), reason="there is no CUDA card"
)


def same_bits(a, b):
    return torch.equal(a.flatten().view(torch.uint8).cpu(), b.flatten().view(torch.uint8).cpu())


@pytest.mark.parametrize("vector", DIGESTS, ids=lambda vector: vector.dtype)
def test_large_inputs_give_the_digests_of_ascend(vector):
    x = torch.from_numpy(generate(vector)).view(getattr(torch, vector.dtype)).cuda()
    encoded = hans.encode(x, **vector.arguments)
    assert_digests(vector, [buffer.cpu().numpy() for buffer in encoded])
    reshuff = vector.arguments["reshuff"]
    assert same_bits(hans.decode(*encoded, dtype=x.dtype, shape=x.shape, reshuff=reshuff), x)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize(
    "arguments", [{}, {"max_cores": 1}, {"reshuff": True}, {"fixed_bytes": 70_000_001}], ids=str
)
def test_the_card_writes_the_bytes_of_the_cpu(dtype, arguments):
    x = torch.randn(150_000_001, dtype=dtype, device="cuda")
    encoded = hans.encode(x, **arguments)
    assert all(buffer.is_cuda for buffer in encoded)
    assert all(map(torch.equal, [b.cpu() for b in encoded], hans.encode(x.cpu(), **arguments)))
    assert torch.equal(
        hans.decode(*encoded, out=torch.empty_like(x), reshuff="reshuff" in arguments), x
    )


def test_the_largest_tensor_round_trips_as_one_stream_of_over_2_gib():
    if torch.cuda.mem_get_info()[0] < 20 << 30:
        pytest.skip("the card has under 20 GiB free")
    bits = torch.empty(0x7F800000, dtype=torch.int16, device="cuda").random_(-(2**15), 2**15)
    encoded = hans.encode(bits.view(torch.float16), max_cores=1)
    assert hans.used_bytes(encoded).fixed > 2**31
    restored = hans.decode(*encoded, dtype=torch.float16, shape=bits.shape)
    assert torch.equal(restored.view(torch.int16), bits)


def test_var_may_be_pinned_host_memory_on_a_side_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.randn(3000, 1000, device="cuda").bfloat16().T
        sizes = hans.safe_sizes(x.shape, x.dtype, fixed_bytes=1_500_000)
        var = torch.zeros(sizes.var, dtype=torch.uint8, pin_memory=True)
        encoded = hans.encode(x, fixed_bytes=sizes.fixed, out=(None, None, None, var))
        assert torch.equal(hans.decode(*encoded, dtype=x.dtype, shape=x.shape), x)
        expected = hans.encode(x.cpu(), fixed_bytes=sizes.fixed, var_bytes=sizes.var)
    assert hans.used_bytes(expected).var > 0
    assert torch.equal(var, expected.var)


def test_buffers_that_the_card_cannot_reach_are_refused():
    x = torch.randn(100_000, device="cuda")
    with pytest.raises(ValueError, match="pass device or pinned host memory"):
        hans.encode(x, out=(None, None, None, torch.empty(1000)))
    with pytest.raises(ValueError, match="pdf is on the CPU"):
        hans.encode(x, pdf=np.zeros(256, np.int32))


def test_damage_raises_corrupt_data():
    x = torch.randn(1_000_000, device="cuda")
    encoded = hans.encode(x)
    encoded.fixed[512] = 9
    with pytest.raises(tegula.CorruptData, match="stream 0 has a width out of range"):
        hans.decode(*encoded, out=x)


def test_cupy_arrays_give_cupy_arrays():
    cupy = pytest.importorskip("cupy")
    x = cupy.asarray(np.random.default_rng(0).standard_normal(100_000, np.float32))
    encoded = hans.encode(x)
    expected = hans.encode(x.get())
    assert all(np.array_equal(a.get(), b) for a, b in zip(encoded, expected, strict=True))
    assert hans.used_bytes(encoded) == hans.used_bytes(expected)
    assert cupy.array_equal(hans.decode(*encoded, dtype=x.dtype, shape=x.shape), x)
