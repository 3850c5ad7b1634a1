"""Divides the LLM's GPU memory among weights, KV cache, activations and distributions."""

from dataclasses import dataclass

import torch
from transformers import PreTrainedConfig, PreTrainedModel

from causalchapter.errors import InputError

GIB = 1 << 30
#: The memory reserved for Whisper, CLIP, the segmenter and the four CUDA contexts on a shared GPU.
OTHER_STAGES_BYTES = 6 * GIB
#: The minimum memory for activations and distributions, and for the key-value cache.
MIN_WORKING_BYTES = 5 * GIB // 4
MIN_CACHE_BYTES = GIB // 2
#: Of the memory that the weights leave, the fraction for activations and distributions.
WORKING_FRACTION = 0.25
MAX_STEP_TOKENS = 16384
MAX_PREFIXES = 256
#: Float32 rows over the vocabulary for one prefix: CSSE keeps three rounds of 16, and scoring copies as many.
DISTRIBUTION_ROWS = 96


@dataclass(frozen=True)
class MemoryPlan:
    cache_bytes: int
    #: The maximum number of tokens in one forward pass.
    step_tokens: int
    max_prefixes: int


CPU_MEMORY_PLAN = MemoryPlan(cache_bytes=GIB, step_tokens=1024, max_prefixes=MAX_PREFIXES)


def plan_gpu_memory(config: PreTrainedConfig, dtype: torch.dtype, available_bytes: float) -> MemoryPlan:
    """`available_bytes` is the LLM's GPU memory budget minus its weights."""
    working_bytes = max(MIN_WORKING_BYTES, WORKING_FRACTION * available_bytes)
    intermediate_size = getattr(config, "intermediate_size", None) or 4 * config.hidden_size
    token_bytes = (3 * intermediate_size + 4 * config.hidden_size) * dtype.itemsize
    step_tokens = min(MAX_STEP_TOKENS, int(working_bytes / 2 / token_bytes))
    distribution_bytes = working_bytes - step_tokens * token_bytes
    prefix_count = int(distribution_bytes / (DISTRIBUTION_ROWS * config.vocab_size * torch.float32.itemsize))
    return MemoryPlan(int(available_bytes - working_bytes), step_tokens, max(1, min(MAX_PREFIXES, prefix_count)))


def estimate_weight_bytes(model: PreTrainedModel, dtype: torch.dtype, quantization: str | None) -> float:
    """Only the layers are quantized. NF4 keeps a float32 scale for every 64 weights."""
    layer_weight_count = sum(weight.numel() for name, weight in model.named_parameters() if ".layers." in name)
    bytes_per_weight = {"nf4": 0.5 + 4 / 64, "fp8": 1, "int8": 1, None: dtype.itemsize}[quantization]
    return layer_weight_count * bytes_per_weight + (model.num_parameters() - layer_weight_count) * dtype.itemsize


def compute_memory_fraction(name: str, weight_bytes: float, gpu_bytes: int) -> float:
    """The LLM's fraction of the GPU. Raises InputError if `gpu_bytes` is too small, before weights are fetched."""
    required_bytes = weight_bytes + MIN_WORKING_BYTES + MIN_CACHE_BYTES + OTHER_STAGES_BYTES
    if gpu_bytes < required_bytes:
        raise InputError(
            f"{name} and the other stages need a GPU of {required_bytes / GIB:.1f} GiB, and this one has "
            f"{gpu_bytes / GIB:.1f}; pass --quantization nf4, or choose a smaller --llm, "
            "such as Qwen/Qwen2.5-1.5B-Instruct"
        )
    return min(0.9, 1 - OTHER_STAGES_BYTES / gpu_bytes)
