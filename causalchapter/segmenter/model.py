"""The text encoder and the boundary head as one module, for training and serialization."""

import safetensors.torch
import torch
from torch import Tensor, nn

from causalchapter.segmenter.config import SEGMENTER_WEIGHTS_FILE, SegmenterConfig
from causalchapter.segmenter.head import BoundaryHead
from causalchapter.segmenter.text_encoder import TextEncoder
from causalchapter.store.model_directory import ModelArtifact


class SegmenterModel(nn.Module):
    def __init__(self, config: SegmenterConfig, encoder: TextEncoder | None = None) -> None:
        super().__init__()
        self.config = config
        self.encoder = encoder or TextEncoder.from_hub(config.text_model, config.layers)
        self.head = BoundaryHead(config, self.encoder.size)

    def get_trainable_parameters(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def serialize_weights(self) -> dict[str, bytes]:
        weights = {name: weight.detach().half().cpu() for name, weight in self.get_trainable_parameters().items()}
        return {SEGMENTER_WEIGHTS_FILE: safetensors.torch.save(weights)}

    @torch.no_grad()
    def load_weights(self, artifact: ModelArtifact[SegmenterConfig]) -> None:
        """Copy the weights of `artifact`. If its `window` differs, the LCDS predictor keeps its initialization."""
        stored_weights = artifact.load_tensors(SEGMENTER_WEIGHTS_FILE)
        for name, weight in self.get_trainable_parameters().items():
            if artifact.config.window == self.config.window or not name.startswith("head.predictor"):
                weight.copy_(stored_weights[name])
