"""E_t of equation 12: each unit's text, encoded with the neighboring units as context."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModel, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerFast

from causalchapter.nn.attention import UNMASKED_ATTENTION
from causalchapter.nn.device import select_device, select_dtype
from causalchapter.records.batching import batch_by_size
from causalchapter.segmenter.cohesion import COHESION_FEATURE_COUNT, COHESION_SCALES, compute_lexical_cohesion
from causalchapter.segmenter.config import SEGMENTER_WEIGHTS_FILE, open_segmenter
from causalchapter.store.hub import require_model

#: The transcript is encoded in overlapping windows of this many tokens, including the CLS token.
WINDOW_TOKENS = 192
#: The tokens at each end of a window that are context only: their states are discarded.
MARGIN_TOKENS = 24
WINDOW_STRIDE = WINDOW_TOKENS - 1 - 2 * MARGIN_TOKENS
#: Windows without a boundary are numerous and redundant, so training backpropagates through only this fraction.
WINDOW_SAMPLING_RATE = 0.25
#: The size of the text that is encoded at once, which is about three hours of English.
PART_BYTES = 160_000
PART_MARGIN_UNITS = COHESION_SCALES[-1]
#: However short it is, a unit takes the memory of this much text.
MIN_UNIT_BYTES = 40


class TextEncoder(nn.Module):
    """A unit's vector concatenates the state of the next unit's first token, its mean state, and its cohesion."""

    def __init__(self, base: PreTrainedModel, tokenizer: PreTrainedTokenizerFast) -> None:
        super().__init__()
        base.set_attn_implementation(UNMASKED_ATTENTION)
        base.requires_grad_(True)
        base.embeddings.requires_grad_(False)  # Frozen, because all languages share them.
        self.base = base
        self.tokenizer = tokenizer
        self.size = 2 * base.config.hidden_size + COHESION_FEATURE_COUNT

    @classmethod
    def from_hub(cls, name: str, layer_count: int) -> Self:
        """Load the lower layers of a BERT-like model. A sentence encoder's upper layers make all tokens similar."""
        require_model(name)
        base = AutoModel.from_pretrained(
            name,
            add_pooling_layer=False,
            dtype=torch.float32,
            num_hidden_layers=layer_count,
            attention_probs_dropout_prob=0.0,
            hidden_dropout_prob=0.0,
        )
        return cls(base, AutoTokenizer.from_pretrained(name, split_special_tokens=True))

    @classmethod
    def load(cls, model: str | None) -> Self:
        """Load the encoder of the model directory `model`, in evaluation mode."""
        artifact = open_segmenter(model)
        encoder = cls.from_hub(artifact.config.text_model, artifact.config.layers)
        encoder.load_state_dict(artifact.load_tensors(SEGMENTER_WEIGHTS_FILE, "encoder."), strict=False)
        return encoder.to(select_device()).eval()

    def tokenize(self, sentences: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Return all tokens, [T], with a separator after each unit; and the units' token counts, [N]."""
        separator = [self.tokenizer.sep_token_id]
        rows = self.tokenizer(list(sentences), add_special_tokens=False, return_attention_mask=False)["input_ids"]
        tokens = np.array([token for row in rows for token in row + separator])
        return torch.from_numpy(tokens), torch.tensor([len(row) + 1 for row in rows])

    @torch.inference_mode()
    def encode(self, sentences: Sequence[str]) -> np.ndarray:
        """A very long transcript is encoded in parts, each with its neighboring units, so memory stays bounded."""
        vectors = np.empty((len(sentences), self.size), np.float16)
        for part in batch_by_size(range(len(sentences)), lambda index: _measure_unit(sentences[index]), PART_BYTES):
            start, stop = part[0], part[-1] + 1
            context_start = max(0, start - PART_MARGIN_UNITS)
            part_vectors = self(*self.tokenize(sentences[context_start : stop + PART_MARGIN_UNITS]))
            vectors[start:stop] = part_vectors[start - context_start : stop - context_start].half().cpu().numpy()
        return vectors

    def forward(self, tokens: Tensor, lengths: Tensor, near_boundary: Tensor | None = None) -> Tensor:
        """[N, size]. In training, the mask `near_boundary`, [N], marks the units that always get a gradient."""
        boundary_mask = None if near_boundary is None else near_boundary.repeat_interleave(lengths)
        tokens = tokens.to(self.base.device)
        lengths = lengths.to(self.base.device)
        states = self._encode_tokens(tokens, boundary_mask)
        unit_indices = torch.repeat_interleave(lengths, output_size=len(tokens))
        state_sums = states.new_zeros(len(lengths), states.shape[1]).index_add(0, unit_indices, states)
        mean_states = state_sums / lengths[:, None]
        next_first_states = states[lengths.cumsum(0).clamp(max=len(tokens) - 1)]
        return torch.cat([next_first_states, mean_states, compute_lexical_cohesion(tokens, lengths)], 1)

    def _encode_tokens(self, tokens: Tensor, boundary_mask: Tensor | None) -> Tensor:
        """[T] to [T, H]. With `boundary_mask`, [T], the windows are shifted at random and sampled for training."""
        shift = 0 if boundary_mask is None else int(torch.randint(WINDOW_STRIDE, ()))
        end_padding = -(shift + len(tokens)) % WINDOW_STRIDE
        padded = F.pad(tokens, (MARGIN_TOKENS + shift, end_padding + MARGIN_TOKENS), value=self.tokenizer.pad_token_id)
        windows = F.pad(padded.unfold(0, WINDOW_TOKENS - 1, WINDOW_STRIDE), (1, 0), value=self.tokenizer.cls_token_id)
        if boundary_mask is None:
            states = self._encode_windows(windows)
        else:
            has_boundary = F.pad(boundary_mask, (shift, end_padding)).view(-1, WINDOW_STRIDE).any(1)
            states = self._encode_with_sampled_gradients(windows, has_boundary)
        return states.flatten(0, 1)[shift : shift + len(tokens)]

    def _encode_with_sampled_gradients(self, windows: Tensor, has_boundary: Tensor) -> Tensor:
        """Encode all `windows`, with gradients for those in the mask `has_boundary` and for a sample of the rest."""
        has_gradient = has_boundary | (torch.rand(len(has_boundary)) < WINDOW_SAMPLING_RATE)
        if not has_gradient.any():
            has_gradient[0] = True
        with torch.no_grad():
            constant_states = self._encode_windows(windows[~has_gradient])
        states = self._encode_windows(windows[has_gradient])

        # Inverse-probability weights keep the gradient unbiased. The forward values are unchanged.
        weights = torch.where(has_boundary[has_gradient], 1, 1 / WINDOW_SAMPLING_RATE).to(states.device)
        states = states.detach() + weights[:, None, None] * (states - states.detach())
        original_order = (~has_gradient).argsort(stable=True).argsort()
        return torch.cat([states, constant_states])[original_order]

    def _encode_windows(self, windows: Tensor) -> Tensor:
        """[windows, WINDOW_TOKENS] to [windows, WINDOW_STRIDE, H], without the CLS token and the margins."""
        device = windows.device
        if len(windows) == 0:
            return torch.zeros(0, WINDOW_STRIDE, self.base.config.hidden_size, device=device)
        batch_size = 512 if device.type == "cuda" else 8
        with torch.autocast(device.type, torch.bfloat16, enabled=select_dtype(device) == torch.bfloat16):
            states = [self.base(input_ids=batch).last_hidden_state.float() for batch in windows.split(batch_size)]
        return torch.cat(states)[:, 1 + MARGIN_TOKENS : -MARGIN_TOKENS]


def _measure_unit(sentence: str) -> int:
    return max(MIN_UNIT_BYTES, len(sentence.encode()))
