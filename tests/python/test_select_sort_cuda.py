"""sort, topk and quantiles on a card, through PyTorch and CuPy."""

import numpy as np
import pytest

import tegula

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(
    not (torch.cuda.is_available() and tegula.build_info()["cuda"]), reason="there is no card"
)

DTYPES = [dtype.name for dtype in tegula._core.DType]
SHAPES = [(999, 7), (128, 301), (9, 4000), (3, 100_003), (1, 3_000_000)]
FEW_Q, MANY_Q = [0.01, 0.5, 0.999], np.linspace(0, 1, 101)


def assert_same_bits(on_card, expected):
    assert on_card.is_cuda
    assert (on_card.dtype, on_card.shape) == (expected.dtype, expected.shape)
    as_bytes = [x.cpu().contiguous().reshape(-1).view(torch.uint8) for x in (on_card, expected)]
    assert torch.equal(*as_bytes)


def assert_is_prefix(result, x, k, axis, descending):
    """Checks against a stable sort on the CPU, whose order of zeros and NaNs is the contract's."""
    expected = torch.sort(x.cpu(), dim=axis, descending=descending, stable=True)
    for actual, whole in zip(result, expected, strict=True):
        assert_same_bits(actual, whole.narrow(axis, 0, k))


def assert_are_quantiles(result, x, q):
    """NumPy's arithmetic in float64, rounded once, is the contract's."""
    expected = np.nanquantile(x.cpu().double().numpy(), q, 1)
    assert_same_bits(result, torch.from_numpy(expected).to(x.dtype))


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_gives_the_bytes_that_the_cpu_gives(name):
    dtype = getattr(torch, name)
    calls = [
        lambda x, axis: tegula.sort(x, axis),
        lambda x, axis: tegula.sort(x, axis, descending=True),
        lambda x, axis: tegula.topk(x, 2, axis),
        lambda x, axis: [tegula.quantile(x, FEW_Q, axis, method="nearest")],
        lambda x, axis: [tegula.nanquantile(x, FEW_Q, axis)],
        lambda x, axis: [tegula.nanquantile(x, MANY_Q, axis)],
    ]
    for rows, length in SHAPES[:4]:
        noise = torch.randint(2 if name == "bool" else 256, (rows, length * dtype.itemsize))
        x = noise.to(torch.uint8).view(dtype)
        for call in calls:
            for axis in (0, 1, None):
                for on_card, on_cpu in zip(call(x.cuda(), axis), call(x, axis), strict=True):
                    assert_same_bits(on_card, on_cpu)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_rows_and_columns_match_a_stable_sort(shape, dtype):
    rows = torch.randn(shape, device="cuda").to(dtype)
    for x, axis in [(rows, 1), (rows[:, 1:], 1), (rows.T.contiguous(), 0)]:
        length = x.shape[axis]
        assert_is_prefix(tegula.sort(x, axis), x, length, axis, descending=False)
        for k in (min(length, 50), length // 5):
            assert_is_prefix(tegula.topk(x, k, axis), x, k, axis, descending=True)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("q", [FEW_Q, MANY_Q])
def test_quantiles_match_numpy(shape, q):
    x = torch.randn(shape, device="cuda")
    x[:, 1:].masked_fill_(torch.rand_like(x[:, 1:]) < 0.3, torch.nan)
    assert_are_quantiles(tegula.nanquantile(x, q, 1), x, q)


def test_a_row_of_more_than_2_to_the_32_elements():
    length = 2**32 + 1001
    if torch.cuda.mem_get_info()[0] < 2 * length:
        pytest.skip("the card has too little memory")
    x = torch.ones(length, dtype=torch.uint8, device="cuda")
    x[-5], x[7] = 3, 2
    assert tegula.topk(x, 3).indices.tolist() == [length - 5, 7, 0]
    assert tegula.quantile(x, [0.5, 1]).tolist() == [1, 3]


@pytest.mark.parametrize("shape", SHAPES)
def test_the_calls_can_be_captured_in_a_graph(shape):
    x = torch.randn(shape, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ordered, top = tegula.sort(x), tegula.topk(x, 5)
        few, many = tegula.quantile(x, FEW_Q, 1), tegula.quantile(x, MANY_Q, 1)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_is_prefix(ordered, x, shape[1], 1, descending=False)
        assert_is_prefix(top, x, 5, 1, descending=True)
        assert_are_quantiles(few, x, FEW_Q)
        assert_are_quantiles(many, x, MANY_Q)


def test_the_gradient_flows_to_the_chosen_elements():
    x = torch.tensor([3.0, 1.0, 2.0], device="cuda", requires_grad=True)
    tegula.topk(x, 2).values.sum().backward()
    assert x.grad.tolist() == [1, 0, 1]


def test_nothing_to_write_gives_empty_outputs():
    x = torch.zeros(3, 50_000, device="cuda")
    assert tegula.sort(x[:, :0]).values.shape == (3, 0)
    assert tegula.topk(x, 0).values.shape == (3, 0)
    assert tegula.quantile(x[:0], FEW_Q, 1).shape == (3, 0)


def test_cupy_arrays_come_back_as_cupy_arrays():
    cupy = pytest.importorskip("cupy")
    host = np.random.default_rng(0).standard_normal((5, 70_000))
    x = cupy.asarray(host)[::-1, ::-2]
    expected = np.argsort(host[::-1, ::-2], kind="stable")
    np.testing.assert_array_equal(tegula.sort(x).indices.get(), expected)
    assert tegula.quantile(x, 0.3).get() == np.quantile(host[::-1, ::-2], 0.3)
