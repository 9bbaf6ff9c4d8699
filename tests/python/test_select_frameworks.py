import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from select_reference import DTYPES, assert_selected, random_array

import tegula


def to_torch(x):
    return torch.from_numpy(x.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name))


def to_numpy(result, dtype):
    values = result.values.view(getattr(torch, f"int{8 * result.values.itemsize}"))
    return tegula.Selection(values.numpy().view(dtype), result.indices.numpy())


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_a_strided_tensor_of_any_dtype_gives_tensors(dtype, axis):
    x = random_array(dtype, (40, 3, 70))
    tensor = to_torch(x)[1:, :, ::2].permute(2, 1, 0)
    result = tegula.nanmedian(tensor, axis)
    assert result.values.dtype == tensor.dtype
    assert_selected(to_numpy(result, dtype), "nanmedian", x[1:, :, ::2].T, axis)


def test_results_match_torchs_stable_sort_and_medians():
    x = torch.randint(-3, 4, (50, 33), generator=torch.Generator().manual_seed(0)).float()
    x[x == 3] = torch.nan
    x[::2] = x[::2].nan_to_num()
    assert torch.equal(tegula.kthvalue(x, 20).indices, x.sort(stable=True).indices[:, 19])
    assert torch.equal(tegula.median(x, 1).indices, x.median(1).indices)
    assert torch.equal(tegula.nanmedian(x, 1).indices, x.nanmedian(1).indices)


def test_a_negated_view_keeps_its_sign():
    x = torch.tensor([1j, 2j, 3j]).conj().imag
    assert x.is_neg()
    assert tegula.kthvalue(x, 1) == (-3, 2)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_the_gradient_reaches_the_chosen_elements(axis, keepdims):
    x = torch.randperm(35, generator=torch.Generator().manual_seed(0)).double().view(5, 7)
    x.requires_grad_()
    assert torch.autograd.gradcheck(
        lambda t: tegula.median(t, axis, keepdims=keepdims).values, x, check_forward_ad=True
    )


def test_no_gradient_is_tracked_under_no_grad():
    weight = torch.nn.Parameter(torch.ones(3))
    assert tegula.median(weight).values.requires_grad
    with torch.no_grad():
        assert not tegula.median(weight).values.requires_grad


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: torch.eye(3).to_sparse(), TypeError),
        (lambda: torch.ones(3, dtype=torch.complex64), TypeError),
        (lambda: torch.ones(3, device="meta"), ValueError),
    ],
)
def test_a_tensor_without_plain_values_is_refused(make, error):
    with pytest.raises(error):
        tegula.median(make())


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
def test_a_jax_array_gives_jax_arrays_with_int64_indices(dtype):
    x = np.arange(60).reshape(4, 15).astype(dtype)[:, ::-1]
    result = tegula.kthvalue(jnp.asarray(x), 2)
    assert isinstance(result.values, jax.Array)
    assert_selected(tegula.Selection(*map(np.asarray, result)), "kthvalue", x, -1, 2)
