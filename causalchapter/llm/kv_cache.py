"""A key-value cache for transformers models that keeps one sequence in each slot, without padding.

A forward pass takes the new tokens of many slots, packed end to end. Each token attends only to its own slot.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention.varlen import varlen_attn
from transformers import AttentionInterface, PreTrainedModel

from causalchapter.nn.attention import compute_attention

PACKED_ATTENTION = "causalchapter_slots"


class KvCache:
    def __init__(self, slot_sizes: Sequence[int]) -> None:
        self.slot_starts = [0, *accumulate(slot_sizes)]
        #: For each slot, the tokens whose keys and values it holds.
        self.cached_ids: list[list[int]] = [[] for _ in slot_sizes]
        self._layers: dict[int, tuple[Tensor, Tensor]] = {}

    def truncate_slot(self, slot: int, ids: list[int], prefix_length: int, min_uncached: int) -> list[int]:
        """Truncates `slot` to its common prefix with `ids`. Returns the remaining ids, at least `min_uncached`.

        The first `prefix_length` tokens are not compared, because all of a slot's sequences share them.
        """
        cached_ids = self.cached_ids[slot]
        max_length = min(len(cached_ids), len(ids) - min_uncached)
        positions = range(min(prefix_length, max_length), max_length)
        common_length = next((position for position in positions if cached_ids[position] != ids[position]), max_length)
        del cached_ids[common_length:]
        return ids[common_length:]

    def broadcast_first_slot(self) -> None:
        """Copies the contents of slot 0 to every other slot."""
        token_count = len(self.cached_ids[0])
        self.cached_ids = [list(self.cached_ids[0]) for _ in self.cached_ids]
        rows = torch.tensor(self.slot_starts[1:-1], dtype=torch.long)[:, None] + torch.arange(token_count)
        for layer in self._layers.values():
            for tensor in layer:
                tensor[rows.to(tensor.device)] = tensor[:token_count].clone()

    def get_layer(self, layer_index: int, template: Tensor) -> tuple[Tensor, Tensor]:
        """The keys and values of all slots, each [tokens, G, D]. The first call allocates them like `template`."""
        if layer_index not in self._layers:
            shape = (self.slot_starts[-1], *template.shape[1:])
            self._layers[layer_index] = template.new_empty(shape), template.new_empty(shape)
        return self._layers[layer_index]


class ForwardStep:
    """One forward pass, which appends tokens to slots. `additions` are (slot, ids), in ascending order of slot."""

    def __init__(self, cache: KvCache, additions: Sequence[tuple[int, list[int]]], device: torch.device) -> None:
        self.cache = cache
        #: For each sequence, its rows among the new tokens and its rows in the cache.
        self.spans: list[tuple[slice, slice]] = []
        ids: list[int] = []
        positions: list[int] = []
        cache_rows: list[int] = []
        for slot, new_ids in additions:
            start = cache.slot_starts[slot]
            capacity = cache.slot_starts[slot + 1] - start
            cached_ids = cache.cached_ids[slot]
            token_count = len(cached_ids) + len(new_ids)
            if token_count > capacity:
                raise ValueError(f"KV cache slot {slot}: token_count={token_count} exceeds capacity={capacity}")
            self.spans.append((slice(len(ids), len(ids) + len(new_ids)), slice(start, start + token_count)))
            positions += range(len(cached_ids), token_count)
            cache_rows += range(start + len(cached_ids), start + token_count)
            ids += new_ids
            cached_ids += new_ids
        self.ids, self.positions, self.cache_rows = torch.tensor([ids, positions, cache_rows], device=device)
        # Flash attention requires contiguous sequences, so each gap between two is a sequence with no queries.
        offsets = [
            [offset for span in spans for offset in (span.start, span.stop)] for spans in zip(*self.spans, strict=True)
        ]
        self.query_offsets, self.key_offsets = torch.tensor(offsets, dtype=torch.int32, device=device)
        self.max_queries = max(len(new_ids) for _, new_ids in additions)
        self.max_keys = max(key_span.stop - key_span.start for _, key_span in self.spans)
        self.has_flash_attention = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)

    def attend(self, layer_index: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        """Query [T, H, D], key and value [T, G, D], to [T, H, D]."""
        keys, values = self.cache.get_layer(layer_index, key)
        keys.index_copy_(0, self.cache_rows, key)
        values.index_copy_(0, self.cache_rows, value)
        if self.has_flash_attention and query.dtype != torch.float32:
            return self._compute_flash_attention(query, keys, values, scale)
        outputs = [
            compute_causal_attention(query[query_span], keys[key_span], values[key_span], scale)
            for query_span, key_span in self.spans
        ]
        return torch.cat(outputs)

    def _compute_flash_attention(self, query: Tensor, keys: Tensor, values: Tensor, scale: float | None) -> Tensor:
        if self.max_queries > 1:
            layout = (self.query_offsets, self.key_offsets, self.max_queries, self.max_keys)
            return _call_varlen_attention(query, keys, values, *layout, scale=scale, window_size=(-1, 0))
        # In decoding, the heads that share keys become several queries of one head, so that the keys are read once.
        token_count, head_count, head_size = query.shape
        group_count = keys.shape[1]
        group_size = head_count // group_count
        query = query.view(token_count, group_count, group_size, head_size).transpose(1, 2)
        query = query.reshape(-1, group_count, head_size)
        layout = (self.query_offsets * group_size, self.key_offsets, group_size, self.max_keys)
        output = _call_varlen_attention(query, keys, values, *layout, scale=scale)
        output = output.view(token_count, group_size, group_count, head_size).transpose(1, 2)
        return output.reshape(token_count, head_count, head_size)


def compute_packed_logits(
    model: PreTrainedModel, step: Any, embeddings: Tensor, positions: Tensor, output_spans: Iterable[tuple[int, int]]
) -> Tensor:
    """One pass over [T, D] `embeddings`. Returns the logits of the rows that `select_output_rows` selects.

    `step` implements `attend` for the packed tokens: a ForwardStep in inference, a PrefixForward in training.
    """
    rows = select_output_rows(output_spans, model.device)
    inputs = {"inputs_embeds": embeddings[None], "position_ids": positions[None]}
    return model(**inputs, logits_to_keep=rows, use_cache=False, step=step).logits[0]


def select_output_rows(output_spans: Iterable[tuple[int, int]], device: torch.device) -> Tensor:
    """For each (end, count), the indices of the `count` rows before `end`."""
    return torch.tensor([row for end, count in output_spans for row in range(end - count, end)], device=device)


def _call_varlen_attention(*args: Any, **options: Any) -> Any:
    # From PyTorch 2.12 on, grouped-query attention requires `enable_gqa`. Earlier versions have no such parameter.
    gqa_options: dict[str, Any] = {"enable_gqa": True} if "enable_gqa" in (varlen_attn.__kwdefaults__ or {}) else {}
    return varlen_attn(*args, **{**options, **gqa_options})  # type: ignore[misc]


def compute_causal_attention(query: Tensor, keys: Tensor, values: Tensor, scale: float | None) -> Tensor:
    """Attention in one sequence, whose last tokens are the queries."""
    query, keys, values = (tensor.transpose(0, 1)[None] for tensor in (query, keys, values))
    return compute_attention(query, keys, values, True, scale)[0].transpose(0, 1)


def _compute_packed_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, *, step: Any, **options: Any
) -> tuple[Tensor, None]:
    if options.get("softcap") or options.get("s_aux") is not None:
        raise NotImplementedError("this model's attention needs the vllm engine")
    packed = (tensor[0].transpose(0, 1) for tensor in (query, key, value))
    return step.attend(module.layer_idx, *packed, options.get("scaling"))[None], None


AttentionInterface.register(PACKED_ATTENTION, _compute_packed_attention)
