"""Attention for CPUs that multiply bfloat16 natively, but not in PyTorch's fused kernel, which needs AMX for that."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AttentionInterface

#: The attention implementation for transformers models that need no mask.
UNMASKED_ATTENTION = "causalchapter_unmasked"
#: The number of scores that are computed at a time, so that they stay in the CPU cache.
BLOCK_SCORES = 1 << 21
#: The maximum number of queries in a causal block.
BLOCK_QUERIES = 128


@cache
def _is_fused_kernel_slow() -> bool:
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") and not features.get("amx_bf16"))


def compute_attention(query: Tensor, keys: Tensor, values: Tensor, causal: bool, scale: float | None) -> Tensor:
    """Query [B, H, T, D], keys and values [B, G, S, D], to [B, H, T, D]. If `causal`, the queries are the last T."""
    query_count = query.shape[2]
    key_count = keys.shape[2]
    past_count = key_count - query_count
    causal = causal and query_count > 1
    is_cpu_bfloat16 = query.is_cpu and query.dtype == values.dtype == torch.bfloat16
    if is_cpu_bfloat16 and not query.requires_grad and _is_fused_kernel_slow():
        scaled_query = query * (scale or query.shape[3] ** -0.5)
        return _compute_blockwise_attention(scaled_query, keys.to(query.dtype), values, causal)
    mask = None
    if causal and past_count:
        mask = query.new_ones(query_count, key_count, dtype=torch.bool).tril(past_count)
    return F.scaled_dot_product_attention(
        query, keys, values, mask, is_causal=causal and not past_count, scale=scale, enable_gqa=True
    )


def _compute_blockwise_attention(query: Tensor, keys: Tensor, values: Tensor, causal: bool) -> Tensor:
    """The shapes are those of `compute_attention`. `query` is already scaled."""
    output_shape = query.shape
    query_count = query.shape[2]
    key_count = keys.shape[2]
    keys = keys.flatten(0, 1)
    values = values.flatten(0, 1)
    query = query.reshape(len(keys), -1, *output_shape[2:])  # The heads that share keys are multiplied together.
    output = torch.empty_like(query)
    block_rows = min(query_count, BLOCK_QUERIES if causal else BLOCK_SCORES // key_count)
    block_groups = max(1, BLOCK_SCORES // (block_rows * query.shape[1] * key_count))
    future_mask = torch.ones(block_rows, block_rows, dtype=torch.bool).triu(1) if causal else None
    for first_group in range(0, len(keys), block_groups):
        groups = slice(first_group, first_group + block_groups)
        for first_row in range(0, query_count, block_rows):
            rows = slice(first_row, first_row + block_rows)
            block = query[groups, :, rows]
            row_count = block.shape[2]
            visible_count = key_count - query_count + first_row + row_count if causal else key_count
            scores = block.flatten(1, 2) @ keys[groups, :visible_count].mT
            if future_mask is not None:
                diagonal_scores = scores.unflatten(1, (-1, row_count))[..., -row_count:]
                diagonal_scores.masked_fill_(future_mask[:row_count, :row_count], -torch.inf)
            output[groups, :, rows] = (scores.softmax(-1) @ values[groups, :visible_count]).view(block.shape)
    return output.reshape(output_shape)


def _compute_unmasked_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, **options: Any
) -> tuple[Tensor, None]:
    output = compute_attention(query, key, value, getattr(module, "is_causal", False), options.get("scaling"))
    return output.transpose(1, 2).contiguous(), None


AttentionInterface.register(UNMASKED_ATTENTION, _compute_unmasked_attention)
