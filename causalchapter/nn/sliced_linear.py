"""Linear layers for float32 decoding on a CPU. With few input rows, MKL is faster if the weight is split in slices."""

import torch
from torch import Tensor, nn

#: With more rows, a single matrix product is as fast.
MAX_ROWS = 256
MIN_SLICES = 8


class SlicedLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, self.in_features)
        if len(rows) > MAX_ROWS:
            return super().forward(input)
        slice_count = max(MIN_SLICES, torch.get_num_threads())
        slice_size = self.out_features // slice_count
        sliced_features = slice_count * slice_size
        slices = self.weight[:sliced_features].view(slice_count, slice_size, self.in_features)
        slice_outputs = torch.bmm(rows.expand(slice_count, -1, -1), slices.mT).unbind()
        remainder_output = rows @ self.weight[sliced_features:].T
        output = torch.cat([*slice_outputs, remainder_output], 1).view(*input.shape[:-1], self.out_features)
        return output if self.bias is None else output + self.bias


def enable_sliced_linear(model: nn.Module) -> None:
    if not torch.backends.mkl.is_available():
        return
    for layer in model.modules():
        if type(layer) is nn.Linear and layer.weight.is_cpu and layer.weight.dtype == torch.float32:
            layer.__class__ = SlicedLinear
