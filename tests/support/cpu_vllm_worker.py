"""vLLM's CPU worker, with replacements for the kernels that the CUDA build lacks. See `cpu_vllm`."""

from itertools import pairwise

import torch
from vllm import _cpu_ops
from vllm.model_executor.layers import utils
from vllm.v1.worker.cpu_worker import CPUWorker

__all__ = ["CPUWorker"]


def write_kv_cache(key, value, key_cache, value_cache, slot_mapping, *_, **__):
    """The caches are [blocks, heads, block size, head size]. A negative slot is padding."""
    block_size = key_cache.shape[2]
    is_token = slot_mapping >= 0
    slots = slot_mapping[is_token]
    for cache, entries in ((key_cache, key), (value_cache, value)):
        cache[slots // block_size, :, slots % block_size] = entries[: len(is_token)][is_token]


def compute_paged_attention(
    *, query, key_cache, value_cache, output, query_start_loc, seq_lens, block_table, scale, **_
):
    block_size = key_cache.shape[2]
    group_size = query.shape[1] // key_cache.shape[1]
    query_spans = pairwise(query_start_loc.tolist())
    for (start, end), length, blocks in zip(query_spans, seq_lens.tolist(), block_table, strict=False):
        positions = torch.arange(length)
        cache_index = blocks[positions // block_size].long(), slice(None), positions % block_size
        keys = key_cache[cache_index].repeat_interleave(group_size, 1)
        values = value_cache[cache_index].repeat_interleave(group_size, 1)
        scores = torch.einsum("qhd,khd->hqk", query[start:end], keys) * scale
        future_mask = positions > positions[length - (end - start) :, None]
        weights = scores.masked_fill(future_mask, -torch.inf).softmax(-1)
        output[start:end] = torch.einsum("hqk,khd->qhd", weights, values)


_cpu_ops.cpu_attn_reshape_and_cache = write_kv_cache
_cpu_ops.cpu_attention_with_kv_cache = compute_paged_attention
_cpu_ops.cpu_attn_get_scheduler_metadata = lambda **_: None
utils.check_cpu_sgl_kernel = lambda *_: False
torch.ops._C.init_cpu_memory_env = lambda *_: None
