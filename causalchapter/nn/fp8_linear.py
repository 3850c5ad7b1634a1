"""Linear layers that multiply in FP8, with one scale for each token and one for each output channel."""

import torch
from torch import Tensor, nn

from causalchapter.errors import InputError

FP8_DTYPE = torch.float8_e4m3fn
FP8_MAX = torch.finfo(FP8_DTYPE).max
#: The GPU kernels need both dimensions of a weight to be multiples of this.
ALIGNMENT = 16


def quantize_rows(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The [N, K] FP8 values, and the [N, 1] float32 scales that restore `matrix` from them."""
    scales = matrix.abs().amax(1, keepdim=True).float().clamp(min=1e-12) / FP8_MAX
    return (matrix.float() / scales).to(FP8_DTYPE), scales


class Fp8Linear(nn.Linear):
    """A CPU rounds as a GPU does, and then multiplies in the input's dtype. That serves to measure accuracy."""

    weight_scales: Tensor

    def forward(self, input: Tensor) -> Tensor:
        rows, scales = quantize_rows(input.reshape(-1, self.in_features))
        if input.is_cuda:
            output = torch._scaled_mm(
                rows, self.weight.T, scales, self.weight_scales.T, out_dtype=input.dtype, use_fast_accum=True
            )
        else:
            product = rows.to(input.dtype) @ self.weight.to(input.dtype).T
            output = (product * scales * self.weight_scales.T).to(input.dtype)
        output = output.view(*input.shape[:-1], self.out_features)
        return output if self.bias is None else output + self.bias


def supports_fp8(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 9)


@torch.no_grad()
def quantize_to_fp8(model: nn.Module, device: torch.device) -> None:
    """Converts the decoder layers' weights, but not LoRA's, and moves `model` to `device`.

    The weights move one at a time, so `device` never holds the unquantized model.
    """
    if device.type == "cuda" and not supports_fp8(device):
        raise InputError("--quantization fp8 needs a GPU of compute capability 8.9 or later, such as an L4 or an H100")
    for name, module in model.named_modules():
        is_base_weight = type(module) is nn.Linear and ".layers." in name and ".lora_" not in name
        if is_base_weight and module.in_features % ALIGNMENT == module.out_features % ALIGNMENT == 0:
            weight, scales = quantize_rows(module.weight.to(device))
            module.__class__ = Fp8Linear
            module.weight = nn.Parameter(weight, requires_grad=False)
            module.register_buffer("weight_scales", scales, persistent=False)
    model.to(device)
