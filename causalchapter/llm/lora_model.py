"""The trainable weights of the title generator and the captioner: a frozen LLM's adapter and its soft tokens."""

import safetensors.torch
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from causalchapter.llm import adapter
from causalchapter.llm.config import SOFT_TOKENS_FILE, GeneratorConfig
from causalchapter.llm.soft_tokens import SoftTokens
from causalchapter.store.model_directory import ModelArtifact

#: The losses are sums over tokens, as in the papers. Dividing them by this answer length brings them near 1.
TYPICAL_ANSWER_TOKENS = 8


class LoraModel(nn.Module):
    def __init__(self, model: PreTrainedModel, config: GeneratorConfig) -> None:
        super().__init__()
        self.model = model
        self.config = config
        self.adapter = adapter.attach_adapter(model, config, trainable=True)
        for module in model.modules():
            module.cast_input_dtype_enabled = False  # Autocast casts the inputs, without peft's float32 copies.
        embedding_table = model.get_input_embeddings().weight
        embedding_scale = float(embedding_table[:4096].float().std())
        self.soft_tokens = SoftTokens(config, embedding_table.shape[1], embedding_scale).to(model.device)

    def autocast(self) -> torch.autocast:
        dtype = self.model.get_input_embeddings().weight.dtype
        return torch.autocast(self.model.device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False)

    def get_trainable_parameters(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def serialize_weights(self) -> dict[str, bytes]:
        soft_token_weights = {name: weight.cpu() for name, weight in self.soft_tokens.state_dict().items()}
        files = {SOFT_TOKENS_FILE: safetensors.torch.save(soft_token_weights)} if self.config.has_soft_tokens else {}
        return adapter.serialize_adapter(self.adapter) | files

    def load_weights(self, artifact: ModelArtifact[GeneratorConfig]) -> None:
        """A projection that `artifact` lacks, or has in another shape, keeps its initial weights."""
        adapter.load_adapter(self.adapter, artifact)
        shapes = {name: weight.shape for name, weight in self.soft_tokens.state_dict().items()}
        stored_weights = artifact.load_tensors(SOFT_TOKENS_FILE) if artifact.config.has_soft_tokens else {}
        matching_weights = {name: weight for name, weight in stored_weights.items() if shapes.get(name) == weight.shape}
        self.soft_tokens.load_state_dict(matching_weights, strict=False)
