"""Linear layers that multiply in 8-bit integers on an x86 CPU, with one scale for each token and each output channel.

A few channels of an LLM's activations are far larger than the rest, and would leave the others no precision. Inputs
and weights are therefore rotated by the same orthogonal matrix first, which spreads those channels and leaves the
product unchanged. A token's result does not depend on the other tokens of its batch.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce

import torch
from torch import Tensor, nn

from causalchapter.nn.sliced_linear import SlicedLinear

#: The number of channels that are rotated together.
BLOCK_SIZE = 64
HADAMARD = reduce(torch.kron, [torch.tensor([[1.0, 1.0], [1.0, -1.0]])] * 6) / BLOCK_SIZE**0.5
INT8_MAX = 127
#: oneDNN takes unsigned inputs.
INPUT_ZERO_POINT = 128

_is_int8_enabled = ContextVar("is_int8_enabled", default=False)


def rotate_rows(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The rotated [N, K] `matrix`, and the [N, 1] scales that map each of its rows to at most INT8_MAX."""
    rotated = (matrix.reshape(-1, BLOCK_SIZE) @ HADAMARD).view(matrix.shape)
    magnitudes = torch.maximum(rotated.amax(1, keepdim=True), -rotated.amin(1, keepdim=True))
    return rotated, magnitudes.clamp_(min=1e-12).div_(INT8_MAX)


class Int8Linear(SlicedLinear):
    """A layer that has kept its float32 weight uses that, except within `enable_int8`."""

    packed_weight: Tensor
    weight_scales: Tensor
    weight_zero_points: Tensor

    def forward(self, input: Tensor) -> Tensor:
        if self.weight is not None and not _is_int8_enabled.get():
            return super().forward(input)
        rows, scales = rotate_rows(input.reshape(-1, self.in_features))
        quantized = rows.div_(scales).add_(INPUT_ZERO_POINT + 0.5).to(torch.uint8)
        output = torch.ops.onednn.qlinear_pointwise(
            *(quantized, 1.0, INPUT_ZERO_POINT),
            *(self.packed_weight, self.weight_scales, self.weight_zero_points, None),
            *(1.0, 0, torch.float32),
            *("none", [], ""),
        )
        output = output.mul_(scales).view(*input.shape[:-1], self.out_features)
        return output if self.bias is None else output.add_(self.bias)


@contextmanager
def enable_int8() -> Iterator[None]:
    token = _is_int8_enabled.set(True)
    try:
        yield
    finally:
        _is_int8_enabled.reset(token)


def supports_int8(device: torch.device) -> bool:
    return device.type == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


@torch.no_grad()
def quantize_to_int8(model: nn.Module, keep_float32: bool = False) -> None:
    """Converts the float32 linear layers of `model` for inference, except LoRA's."""
    for name, module in model.named_modules():
        if type(module) is nn.Linear and ".lora_" not in name and module.in_features % BLOCK_SIZE == 0:
            weight, scales = rotate_rows(module.weight)
            module.__class__ = Int8Linear
            module.packed_weight = torch.ops.onednn.qlinear_prepack(weight.div_(scales).round_().to(torch.int8), None)
            module.weight_scales = scales[:, 0]
            module.weight_zero_points = torch.zeros(module.out_features, dtype=torch.long)
            if not keep_float32:
                module.register_parameter("weight", None)
