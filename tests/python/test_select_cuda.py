"""Selection on a card, through PyTorch and CuPy."""

import numpy as np
import pytest

import tegula

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(
    not (torch.cuda.is_available() and tegula.build_info()["cuda"]), reason="there is no card"
)

DTYPES = [dtype.name for dtype in tegula._core.DType]
ONE_SHAPE_A_ROUTE = [(999, 7), (128, 301), (9, 5000), (3, 100_003), (1, 3_000_000)]


def bits(x):
    return x.cpu().reshape(-1).view(torch.uint8)


def assert_is_rank(result, x, k, axis):
    """Checks against a stable sort on the CPU, whose order of zeros and NaNs is the contract's."""
    indices = torch.sort(x.cpu(), dim=axis, stable=True).indices.select(axis, k - 1)
    assert result.values.device == result.indices.device == x.device
    assert torch.equal(result.indices.cpu(), indices)
    assert torch.equal(bits(result.values), bits(x.cpu().gather(axis, indices.unsqueeze(axis))))


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_gives_the_bytes_that_the_cpu_gives(name):
    dtype = getattr(torch, name)
    for rows, length in ONE_SHAPE_A_ROUTE[:4]:
        noise = torch.randint(2 if name == "bool" else 256, (rows, length * dtype.itemsize))
        x = noise.to(torch.uint8).view(dtype)
        for op in (tegula.median, tegula.nanmedian):
            for axis in (0, 1, None):
                for on_card, on_cpu in zip(op(x.cuda(), axis), op(x, axis), strict=True):
                    assert on_card.dtype == on_cpu.dtype
                    assert torch.equal(bits(on_card), bits(on_cpu))


@pytest.mark.parametrize("shape", ONE_SHAPE_A_ROUTE)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_rows_and_columns_match_a_stable_sort(shape, dtype):
    x = torch.randn(shape, device="cuda").to(dtype)
    k = shape[1] * 2 // 3
    assert_is_rank(tegula.kthvalue(x, k), x, k, 1)
    assert_is_rank(tegula.kthvalue(x[:, 1:], k), x[:, 1:], k, 1)
    columns = x.T.contiguous()
    assert_is_rank(tegula.kthvalue(columns, k, 0), columns, k, 0)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16])
def test_a_row_of_more_than_2_to_the_32_elements(dtype):
    length = 2**32 + 1001
    if torch.cuda.mem_get_info()[0] < 3 * length:
        pytest.skip("the card has too little memory")
    x = torch.ones(length, dtype=dtype, device="cuda")
    x[-5], x[7] = 0, 2
    assert tegula.kthvalue(x, 1) == (0, length - 5)
    assert tegula.kthvalue(x, length - 10) == (1, length - 11)
    assert tegula.kthvalue(x, length) == (2, 7)


def test_more_than_2_to_the_31_elements_in_short_rows():
    if torch.cuda.mem_get_info()[0] < 2**33:
        pytest.skip("the card has too little memory")
    x = torch.randint(256, (2**24 + 3, 130), dtype=torch.uint8, device="cuda")
    values, indices = tegula.kthvalue(x, 50)
    assert_is_rank(tegula.Selection(values[-99:], indices[-99:]), x[-99:], 50, 1)


@pytest.mark.parametrize("shape", ONE_SHAPE_A_ROUTE)
def test_a_call_can_be_captured_in_a_graph(shape):
    x = torch.randn(shape, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = tegula.kthvalue(x, 5)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_is_rank(result, x, 5, 1)


def test_a_call_is_queued_on_the_current_stream_and_does_not_wait():
    x = torch.zeros(100_000, device="cuda")
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        tegula.median(x.add_(1))  # Loading a kernel for the first time may wait.
        torch.cuda._sleep(500_000_000)
        result = tegula.median(x.add_(1))
        assert not stream.query()
    stream.synchronize()
    assert result == (2, 49_999)


def test_the_gradient_flows_to_the_chosen_element():
    x = torch.tensor([3.0, 1.0, 2.0], device="cuda", requires_grad=True)
    tegula.median(x).values.backward()
    assert x.grad.tolist() == [0, 0, 1]


def test_an_input_without_slices_gives_empty_outputs():
    assert tegula.median(torch.empty(0, 50_000, device="cuda"), 1).values.shape == (0,)


def test_cupy_arrays_come_back_as_cupy_arrays_on_the_current_stream():
    cupy = pytest.importorskip("cupy")
    host = np.random.default_rng(0).standard_normal((5, 70_000), np.float32)
    with cupy.cuda.Stream(non_blocking=True):
        values, indices = tegula.kthvalue(cupy.asarray(host)[::-1, ::-2], 9)
        assert isinstance(values, cupy.ndarray)
        expected = np.argsort(host[::-1, ::-2], kind="stable")[:, 8]
        np.testing.assert_array_equal(indices.get(), expected)
        np.testing.assert_array_equal(values.get(), np.sort(host[::-1, ::-2])[:, 8])
        assert tegula.median(cupy.asarray(host)).values.shape == ()


def test_a_graph_captured_through_cupy_owns_its_workspace():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.arange(3_000_001, dtype=np.float32)
        tegula.median(x)  # Leaves blocks in the pool, so that the capture need not grow it.
        stream.begin_capture()
        result = tegula.median(x)
        graph = stream.end_capture()
        scratch = tegula.explain("median", x.shape, x.dtype, device="cuda").workspace_bytes
        bystander = cupy.zeros(scratch, np.uint8)
        graph.launch(stream)
        assert int(result.indices) == 1_500_000
        assert not bystander.any()
