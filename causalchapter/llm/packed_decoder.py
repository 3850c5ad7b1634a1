"""Inference through the layers of a Llama-like model, on sequences that are packed end to end.

Attention depends on the sequences' lengths, so it stays outside the two functions around it. Those depend only on
the token count, and are compiled once for all layers.
"""

from collections.abc import Iterable
from typing import Any

from torch import Tensor
from transformers import PreTrainedModel
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

from causalchapter.llm.kv_cache import ForwardStep, compute_packed_logits, select_output_rows
from causalchapter.nn.compilation import compile_over_rows

#: The architectures whose layers are exactly `project_inputs`, attention and `project_outputs`.
SUPPORTED_MODEL_TYPES = ("llama", "mistral", "qwen2")


def project_inputs(layer: Any, hidden: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From [T, hidden] states to the query [T, H, D], and the key and value [T, G, D]."""
    attention = layer.self_attn
    normalized = layer.input_layernorm(hidden)
    query, key, value = (
        projection(normalized).unflatten(1, (-1, attention.head_dim))
        for projection in (attention.q_proj, attention.k_proj, attention.v_proj)
    )
    query, key = apply_rotary_pos_emb(query, key, cos, sin)
    return query, key, value


def project_outputs(layer: Any, hidden: Tensor, attended: Tensor) -> Tensor:
    """From the layer's [T, hidden] input and its attention's [T, H * D] output to the layer's output."""
    hidden = hidden + layer.self_attn.o_proj(attended)
    return hidden + layer.mlp(layer.post_attention_layernorm(hidden))


class PackedDecoder:
    """Architectures outside SUPPORTED_MODEL_TYPES run through transformers' own forward pass."""

    def __init__(self, model: PreTrainedModel, should_compile: bool) -> None:
        self._model = model
        self._project_inputs = compile_over_rows(project_inputs) if should_compile else project_inputs
        self._project_outputs = compile_over_rows(project_outputs) if should_compile else project_outputs

    def compute_logits(self, step: ForwardStep, embeddings: Tensor, output_spans: Iterable[tuple[int, int]]) -> Tensor:
        """The arguments and the result are those of `compute_packed_logits`."""
        model = self._model
        if model.config.model_type not in SUPPORTED_MODEL_TYPES:
            return compute_packed_logits(model, step, embeddings, step.positions, output_spans)
        rows = select_output_rows(output_spans, model.device)
        cos, sin = (table[0] for table in model.model.rotary_emb(embeddings, step.positions[None]))
        hidden = embeddings
        for index, layer in enumerate(model.model.layers):
            query, key, value = self._project_inputs(layer, hidden, cos, sin)
            attended = step.attend(index, query, key, value, None).flatten(1)
            if index == model.config.num_hidden_layers - 1:  # No later layer reads the other rows.
                hidden = hidden[rows]
                attended = attended[rows]
            hidden = self._project_outputs(layer, hidden, attended)
        return model.lm_head(model.model.norm(hidden))
