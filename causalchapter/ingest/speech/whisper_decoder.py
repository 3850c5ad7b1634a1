"""Whisper's decoder on preallocated caches, so that a GPU runs each step as one CUDA graph."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import WhisperForConditionalGeneration

from causalchapter.nn.attention import compute_attention

#: A graph is captured for each multiple of this many rows. The rows that pad a batch are computed and ignored.
GRAPH_ROW_MULTIPLE = 8


class WhisperDecoder:
    """Decodes at most `max_rows` clips at once, each of at most `max_length` tokens."""

    def __init__(self, model: WhisperForConditionalGeneration, max_rows: int, max_length: int) -> None:
        config = model.config
        self._model = model
        self._head_count = config.decoder_attention_heads
        self.max_rows = _round_up_row_count(max_rows)
        head_size = config.d_model // self._head_count
        # Each cache is [layers, key or value, rows, heads, positions, head size].
        shape = (config.decoder_layers, 2, self.max_rows, self._head_count)
        options = {"dtype": model.dtype, "device": model.device}
        self._audio_cache = torch.empty(*shape, config.max_source_positions, head_size, **options)
        self._token_cache = torch.empty(*shape, max_length, head_size, **options)
        self._positions = torch.arange(max_length, device=model.device)
        # A graph reads its inputs at fixed addresses.
        self._ids = torch.zeros(self.max_rows, dtype=torch.long, device=model.device)
        self._position = torch.zeros(1, dtype=torch.long, device=model.device)
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self._row_count = 0
        self._length = 0

    def load_audio(self, encoder_states: Tensor) -> None:
        """Begins empty sequences for the clips whose [B, 1500, D] `encoder_states` are given."""
        self._row_count = len(encoder_states)
        for layer, cache in zip(self._model.model.decoder.layers, self._audio_cache, strict=True):
            self._project_keys_and_values(layer.encoder_attn, encoder_states, cache[:, : self._row_count])
        self._token_cache[:, :, : self._row_count].zero_()  # A masked NaN would still reach the attention's output.
        self._length = 0

    def select_rows(self, rows: Tensor) -> None:
        """Drops every clip whose index is not in `rows`."""
        self._row_count = len(rows)
        for cache in (*self._audio_cache.flatten(0, 1), *self._token_cache.flatten(0, 1)):
            cache[: len(rows)] = cache[rows]

    def append_tokens(self, ids: Tensor) -> Tensor:
        """Appends one of the [B] `ids` to each sequence. Returns the next token's float32 logits, [B, V]."""
        self._ids[: self._row_count] = ids
        self._position.fill_(self._length)
        self._length += 1
        if not self._ids.is_cuda:
            return self._compute_logits(self._row_count, self._length).float()
        graph, logits = self._get_graph(_round_up_row_count(self._row_count))
        graph.replay()
        return logits[: self._row_count].to(torch.float32, copy=True)

    def _get_graph(self, row_count: int) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        if row_count not in self._graphs:
            # Libraries must initialize outside a capture. Repeating a step writes the same cache entries again.
            self._compute_logits(row_count, len(self._positions))
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                logits = self._compute_logits(row_count, len(self._positions))
            self._graphs[row_count] = graph, logits
        return self._graphs[row_count]

    def _compute_logits(self, row_count: int, length: int) -> Tensor:
        """Attends to the first `length` cached tokens, of which those after the current position are masked."""
        decoder = self._model.model.decoder
        hidden = decoder.embed_tokens(self._ids[:row_count, None]) + decoder.embed_positions.weight[self._position]
        mask = hidden.new_zeros(1, length).masked_fill_(self._positions[:length] > self._position, -torch.inf)
        token_caches = self._token_cache[:, :, :row_count, :, :length]
        audio_caches = self._audio_cache[:, :, :row_count]
        for layer, token_cache, audio_cache in zip(decoder.layers, token_caches, audio_caches, strict=True):
            normalized = layer.self_attn_layer_norm(hidden)
            for cache, projection in zip(token_cache, (layer.self_attn.k_proj, layer.self_attn.v_proj), strict=True):
                cache.index_copy_(2, self._position, self._split_heads(projection(normalized)))
            query = self._split_heads(layer.self_attn.q_proj(normalized))
            attended = F.scaled_dot_product_attention(query, token_cache[0], token_cache[1], mask)
            hidden = hidden + layer.self_attn.out_proj(attended.reshape(hidden.shape))

            query = self._split_heads(layer.encoder_attn.q_proj(layer.encoder_attn_layer_norm(hidden)))
            attended = compute_attention(query, audio_cache[0], audio_cache[1], False, None)
            hidden = hidden + layer.encoder_attn.out_proj(attended.reshape(hidden.shape))
            hidden = hidden + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden))))
        return self._model.proj_out(decoder.layer_norm(hidden[:, 0]))

    def _project_keys_and_values(self, attention: Any, states: Tensor, output: Tensor) -> None:
        output[0] = self._split_heads(attention.k_proj(states))
        output[1] = self._split_heads(attention.v_proj(states))

    def _split_heads(self, states: Tensor) -> Tensor:
        """[B, T, H * D] to [B, H, T, D]."""
        return states.unflatten(2, (self._head_count, -1)).transpose(1, 2)


def _round_up_row_count(row_count: int) -> int:
    return row_count + -row_count % GRAPH_ROW_MULTIPLE
