import pytest
import torch
from torch import nn

from causalchapter.nn.sliced_linear import MAX_ROWS, SlicedLinear, enable_sliced_linear


@pytest.mark.parametrize("shape", [(8,), (1, 1, 8), (3, 5, 8), (MAX_ROWS + 1, 8)])
def test_sliced_layers_give_the_same_outputs(shape):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 131), nn.Linear(131, 64), nn.Linear(64, 3, bias=False))
    rows = torch.randn(shape)
    expected = model(rows)
    enable_sliced_linear(model)
    assert [isinstance(layer, SlicedLinear) for layer in model] == [torch.backends.mkl.is_available()] * 3
    torch.testing.assert_close(model(rows), expected)
