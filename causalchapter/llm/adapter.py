"""Attaches, loads and serializes LoRA adapters with peft."""

import json

import safetensors.torch
import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from transformers import PreTrainedModel

from causalchapter.errors import InputError
from causalchapter.llm.config import GeneratorConfig
from causalchapter.store.model_directory import ModelArtifact

ADAPTER_DIRECTORY = "adapter"
ADAPTER_CONFIG_FILE = f"{ADAPTER_DIRECTORY}/adapter_config.json"
ADAPTER_WEIGHTS_FILE = f"{ADAPTER_DIRECTORY}/adapter_model.safetensors"


def attach_adapter(model: PreTrainedModel, config: GeneratorConfig, trainable: bool) -> PeftModel:
    """Adds LoRA in place to each linear module of the top layers of `model`, in float32 if `trainable`."""
    layer_count = model.config.num_hidden_layers
    layer_indices = list(range(layer_count))[-(config.lora_layers or layer_count) :]
    linear_names = (name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear))
    target_modules = sorted({name.rpartition(".")[2] for name in linear_names if ".layers." in name})
    if not target_modules:
        raise InputError(f"{config.llm} has no linear layers that an adapter could match")
    lora_config = LoraConfig(
        task_type="CAUSAL_LM",
        r=config.rank,
        lora_alpha=config.alpha,
        target_modules=target_modules,
        layers_to_transform=layer_indices,
    )
    return get_peft_model(model, lora_config, autocast_adapter_dtype=trainable)


def load_adapter(adapter: PeftModel, artifact: ModelArtifact[GeneratorConfig]) -> None:
    """Raises InputError on a mismatch, because peft and vLLM silently skip weights that match no module."""
    stored_weights = artifact.load_tensors(ADAPTER_WEIGHTS_FILE)
    expected_weights = _get_adapter_weights(adapter)
    for name in sorted(stored_weights.keys() | expected_weights.keys()):
        is_in_both = name in stored_weights and name in expected_weights
        if not is_in_both or stored_weights[name].shape != expected_weights[name].shape:
            raise InputError(f"the adapter does not match the modules of {artifact.config.llm}, at {name}")
    if adapter.device.type != "meta":
        set_peft_model_state_dict(adapter, stored_weights)


def serialize_adapter(adapter: PeftModel) -> dict[str, bytes]:
    """The files that peft and vLLM read."""
    config = {**adapter.active_peft_config.to_dict(), "inference_mode": True}
    weights = {name: weight.half().cpu().contiguous() for name, weight in _get_adapter_weights(adapter).items()}
    return {
        ADAPTER_CONFIG_FILE: json.dumps(config, indent=2, default=sorted).encode(),
        ADAPTER_WEIGHTS_FILE: safetensors.torch.save(weights),
    }


def _get_adapter_weights(adapter: PeftModel) -> dict[str, torch.Tensor]:
    return get_peft_model_state_dict(adapter, save_embedding_layers=False)
