"""Selects the device and dtype that models run with."""

import torch

from causalchapter.errors import InputError
from causalchapter.nn.gpu_detection import CPU_HINT, refuse_undetected_gpu


def select_device() -> torch.device:
    """Raises InputError if a GPU is present but CUDA cannot use it."""
    # cuDNN builds a new attention plan for each sequence length, and lengths rarely repeat here.
    torch.backends.cuda.enable_cudnn_sdp(False)
    if torch.cuda.is_available():
        return torch.device("cuda")
    if torch.cuda.device_count():  # NVML counts the GPUs even if the driver is too old for this CUDA.
        raise InputError(
            f"a GPU is present, but CUDA {torch.version.cuda} cannot use it; update NVIDIA's driver. {CPU_HINT}"
        )
    refuse_undetected_gpu()
    return torch.device("cpu")


def select_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    capabilities = torch.cpu.get_capabilities()
    has_native_bfloat16 = any(
        is_supported for feature, is_supported in capabilities.items() if feature.endswith("bf16")
    )
    return torch.bfloat16 if has_native_bfloat16 else torch.float32


def get_gpu_bytes() -> int:
    """The total memory of the GPU that models run on, or 0 if they run on the CPU."""
    device = select_device()
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 0
