"""Embeds texts as vectors whose dot product measures semantic similarity."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch.nn import functional as F
from transformers import AutoModel, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerFast

from causalchapter.nn.device import select_device
from causalchapter.settings import MINILM
from causalchapter.store.hub import require_model

#: The length that the model was trained on.
MAX_TOKENS = 128


class TextEmbedder:
    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerFast) -> None:
        self.model = model.eval()
        self.tokenizer = tokenizer

    @classmethod
    def load(cls, device: str | None = None) -> Self:
        require_model(MINILM)
        model = AutoModel.from_pretrained(MINILM, add_pooling_layer=False).to(device or select_device())
        return cls(model, AutoTokenizer.from_pretrained(MINILM, split_special_tokens=True))

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, D], of unit length."""
        batch = self.tokenizer(list(texts), padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        states = self.model(**batch.to(self.model.device)).last_hidden_state
        return F.normalize((states * batch["attention_mask"][..., None]).sum(1)).cpu().numpy()
