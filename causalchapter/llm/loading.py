"""Loads an LLM from settings: its weights, its engine and its GPU memory budget."""

from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig, PreTrainedModel

from causalchapter.errors import InputError
from causalchapter.llm.config import SOFT_TOKENS_FILE, GeneratorConfig
from causalchapter.llm.engine import Engine
from causalchapter.llm.memory_plan import compute_memory_fraction, estimate_weight_bytes, plan_gpu_memory
from causalchapter.llm.soft_tokens import SoftTokens
from causalchapter.llm.transformers_engine import TransformersEngine
from causalchapter.nn.compilation import has_build_tools
from causalchapter.nn.device import get_gpu_bytes, select_device, select_dtype
from causalchapter.nn.fp8_linear import quantize_to_fp8
from causalchapter.nn.int8_linear import quantize_to_int8, supports_int8
from causalchapter.settings import EngineConfig, PrecisionConfig
from causalchapter.store.hub import require_model
from causalchapter.store.model_directory import ModelArtifact


def load_soft_tokens(artifact: ModelArtifact[GeneratorConfig]) -> SoftTokens:
    soft_tokens = SoftTokens(artifact.config, AutoConfig.from_pretrained(artifact.config.llm).hidden_size)
    if artifact.config.has_soft_tokens:
        soft_tokens.load_state_dict(artifact.load_tensors(SOFT_TOKENS_FILE))
    return soft_tokens.eval()


def load_engine(
    name: str,
    engine_config: EngineConfig,
    context_length: int,
    artifact: ModelArtifact[GeneratorConfig] | None = None,
    uses_schemas: bool = False,
) -> Engine:
    """`context_length` is the maximum length of a prompt plus its completion."""
    config = AutoConfig.from_pretrained(name)
    dtype = _get_dtype(engine_config)
    options = engine_config.engine_args or {}
    with torch.device("meta"):
        meta_model = AutoModelForCausalLM.from_config(config)
    weight_bytes = estimate_weight_bytes(meta_model, dtype, engine_config.quantization)
    gpu_bytes = get_gpu_bytes()
    memory_fraction = compute_memory_fraction(name, weight_bytes, gpu_bytes) if gpu_bytes else 0.9
    prefers_vllm = bool(gpu_bytes and find_spec("vllm") and has_build_tools()) and engine_config.quantization != "nf4"
    if engine_config.engine == "transformers" or not (engine_config.engine or prefers_vllm):
        options = {"memory_share": memory_fraction, **options}
        return _load_transformers_engine(name, engine_config, artifact, options)

    if gpu_bytes and not has_build_tools():
        raise InputError("--engine vllm needs gcc and Python's headers (build-essential and python3.14-dev on Debian)")
    max_length = min(config.max_position_embeddings, context_length)
    options = {"max_model_len": max_length, "gpu_memory_utilization": memory_fraction, **options}
    options.setdefault("skip_tokenizer_init", not uses_schemas)  # Only a grammar needs the tokenizer.
    if gpu_bytes:
        plan = plan_gpu_memory(config, dtype, options["gpu_memory_utilization"] * gpu_bytes - weight_bytes)
        # To size the cache itself, vLLM would score a whole prompt over the vocabulary, which takes 9 GiB.
        options.setdefault("kv_cache_memory_bytes", plan.cache_bytes)
        options.setdefault("max_num_batched_tokens", plan.step_tokens)
        options.setdefault("max_num_seqs", plan.max_prefixes)
    return _load_vllm_engine(
        name, meta_model, artifact, dtype=dtype, quantization=engine_config.quantization, **options
    )


def _load_transformers_engine(
    name: str,
    precision: PrecisionConfig,
    artifact: ModelArtifact[GeneratorConfig] | None,
    options: dict[str, Any],
) -> Engine:
    is_fp8 = precision.quantization == "fp8"
    is_int8 = precision.quantization == "int8"
    if is_fp8:
        require_model(name)
        model = AutoModelForCausalLM.from_pretrained(name, dtype=_get_dtype(precision))
    elif is_int8:
        if not supports_int8(select_device()):
            raise InputError("--quantization int8 needs an x86 CPU with AVX2, and no GPU")
        model = load_model(name, PrecisionConfig(dtype="float32"))
    else:
        model = load_model(name, precision)
    adapter = artifact and _load_adapter(model, artifact)
    if is_fp8:  # After the adapter is attached, because peft gives it the dtype of the base weights.
        quantize_to_fp8(model, select_device())
    elif is_int8:
        quantize_to_int8(model.get_decoder())
    is_default_float32 = model.dtype == torch.float32 and not (precision.dtype or precision.quantization)
    options = {"int8_transcripts": is_default_float32 and supports_int8(model.device), **options}
    return TransformersEngine(model, adapter, **options)


def load_model(name: str, precision: PrecisionConfig) -> PreTrainedModel:
    require_model(name)
    dtype = _get_dtype(precision)
    options = {}
    if precision.quantization in ("fp8", "int8"):
        raise InputError(f"--quantization {precision.quantization} has no gradients, and so is not for training")
    if precision.quantization == "nf4":
        if not find_spec("bitsandbytes"):
            raise InputError("--quantization nf4 needs the package's nf4 extra")
        nf4_options = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": dtype}
        options["quantization_config"] = BitsAndBytesConfig(load_in_4bit=True, **nf4_options)
    return AutoModelForCausalLM.from_pretrained(name, dtype=dtype, device_map=select_device(), **options)


def _get_dtype(precision: PrecisionConfig) -> torch.dtype:
    return getattr(torch, precision.dtype) if precision.dtype else select_dtype(select_device())


def _load_adapter(model: PreTrainedModel, artifact: ModelArtifact[GeneratorConfig]) -> Any:
    from causalchapter.llm import adapter  # peft takes seconds to import.

    peft_model = adapter.attach_adapter(model, artifact.config, trainable=False)
    adapter.load_adapter(peft_model, artifact)
    return peft_model


def _load_vllm_engine(
    name: str, meta_model: PreTrainedModel, artifact: ModelArtifact[GeneratorConfig] | None, **options: Any
) -> Engine:
    if not find_spec("vllm"):
        raise InputError("--engine vllm needs the package's vllm extra")
    if options["quantization"] in ("nf4", "int8"):
        raise InputError(f"--quantization {options['quantization']} needs the transformers engine")
    if artifact:
        _load_adapter(meta_model, artifact)  # Only validates the adapter's names and shapes.
    from causalchapter.llm.vllm_engine import VllmEngine

    if not (artifact and artifact.filesystem):
        return VllmEngine(name, **options)
    from causalchapter.llm.adapter import ADAPTER_CONFIG_FILE, ADAPTER_WEIGHTS_FILE

    with TemporaryDirectory(prefix="causalchapter-") as directory:  # The model directory may be on S3.
        for filename in (ADAPTER_CONFIG_FILE, ADAPTER_WEIGHTS_FILE):
            Path(directory, Path(filename).name).write_bytes(artifact.filesystem.read(filename))
        return VllmEngine(
            name, directory, artifact.config.rank, enable_prompt_embeds=artifact.config.has_soft_tokens, **options
        )
