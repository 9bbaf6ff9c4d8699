"""Masks, broadcast and layouts on a card, through PyTorch and CuPy."""

import pytest

import tegula

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(
    not (torch.cuda.is_available() and tegula.build_info()["cuda"]), reason="there is no card"
)


def results(x, y):
    mask = tegula.compare(x, ">", y[0, 0])
    return [
        mask,
        tegula.compare(x, "<=", y),
        tegula.compare(x, "!=", 1),
        tegula.where(mask, x, y[0]),
        tegula.unpack_mask(mask, x.shape[1]),
        tegula.count_mask(mask, x.shape[1]),
        tegula.count_mask(mask, x.shape[1], axis=-1),
        tegula.broadcast_to(x[..., None], (*x.shape, 3)),
        tegula.to_nz(x),
        tegula.to_nz(x.T),
        tegula.from_zn(tegula.to_zn(x), x.shape),
        tegula.copy_tile("nd_to_zn", x, n_actual=33, d_actual=50, offset=7),
    ]


def assert_same_bytes(on_card, on_cpu):
    assert on_card.is_cuda
    assert (on_card.dtype, on_card.shape) == (on_cpu.dtype, on_cpu.shape)
    assert torch.equal(on_card.cpu().view(-1).view(torch.uint8), on_cpu.view(-1).view(torch.uint8))


@pytest.mark.parametrize("name", [dtype.name for dtype in tegula._core.DType])
def test_every_dtype_gives_the_bytes_that_the_cpu_gives(name):
    dtype = getattr(torch, name)
    noise = torch.randint(2 if name == "bool" else 256, (2, 517, 1001 * dtype.itemsize))
    x, y = noise.to(torch.uint8).view(dtype)
    for on_card, on_cpu in zip(results(x.cuda(), y.cuda()), results(x, y), strict=True):
        assert_same_bytes(on_card, on_cpu)


def test_a_graph_replays_the_calls_on_new_data():
    x, y = torch.randn(2, 100, 77, device="cuda")
    results(x, y)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = results(x, y)
    x.normal_()
    y.normal_()
    graph.replay()
    for on_card, on_cpu in zip(captured, results(x.cpu(), y.cpu()), strict=True):
        assert_same_bytes(on_card, on_cpu)


def test_offsets_pass_32_bits():
    if torch.cuda.mem_get_info()[0] < 20 << 30:
        pytest.skip("the card has under 20 GiB free")
    column = torch.randint(256, (70_001, 1), dtype=torch.uint8, device="cuda")
    x = tegula.broadcast_to(column, (70_001, 65_537))
    assert torch.equal(x[:, -1:], column)
    mask = tegula.compare(x, "!=", 0)
    assert tegula.count_mask(mask, 65_537) == column.count_nonzero() * 65_537
    assert torch.equal(tegula.where(mask, x, 0), x)
    assert torch.equal(tegula.from_nz(tegula.to_nz(x), x.shape), x)


def test_cupy_arrays_stay_cupy_arrays():
    cupy = pytest.importorskip("cupy")
    bools = cupy.arange(30).reshape(3, 10) % 3 == 0
    mask = tegula.pack_mask(bools)
    assert isinstance(mask, cupy.ndarray)
    assert mask.tolist() == [[73, 2], [36, 1], [146, 0]]
    z = cupy.arange(3).reshape(3, 1) * (1 + 2j)
    assert (tegula.broadcast_to(z, (3, 5)) == z).all()


def test_operands_on_another_device_are_refused():
    x = torch.zeros(8, device="cuda")
    with pytest.raises(ValueError, match="other is on the CPU"):
        tegula.compare(x, "<", x.cpu())
    with pytest.raises(ValueError, match="out is on cuda"):
        tegula.broadcast_to(x.cpu(), (8,), out=x)
