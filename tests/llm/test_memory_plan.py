from unittest.mock import Mock

import pytest
from transformers import Qwen2Config

from causalchapter.errors import InputError
from causalchapter.llm import loading
from causalchapter.llm.memory_plan import GIB, OTHER_STAGES_BYTES, compute_memory_fraction
from causalchapter.settings import EngineConfig
from causalchapter_jobs.config import DEFAULTS_BY_GPU_BYTES, get_hardware_defaults

QWEN_7B_CONFIG = Qwen2Config(
    vocab_size=152064,
    hidden_size=3584,
    intermediate_size=18944,
    num_hidden_layers=28,
    num_attention_heads=28,
    num_key_value_heads=4,
)
WEIGHT_BYTES = {None: 15.24e9, "fp8": 8.71e9}
CACHE_BYTES_PER_TOKEN = 28 * 2 * 4 * 128 * 2
CONTEXT_LENGTH = 8192


@pytest.fixture
def load_on_gpu(monkeypatch, tmp_path):
    """Returns the options that vLLM would be given for Qwen2.5-7B."""
    QWEN_7B_CONFIG.save_pretrained(tmp_path)
    create_engine = Mock()
    monkeypatch.setattr(loading, "_load_vllm_engine", create_engine)

    def load_engine(gpu_gib, **settings):
        monkeypatch.setattr(loading, "get_gpu_bytes", lambda: gpu_gib * GIB)
        loading.load_engine(str(tmp_path), EngineConfig(dtype="bfloat16", **settings), CONTEXT_LENGTH)
        return create_engine.call_args and create_engine.call_args.kwargs

    return load_engine


@pytest.mark.parametrize(("gpu_gib", "quantization"), [(22.4, None), (22.4, "fp8"), (44.4, None), (79.2, None)])
def test_vllm_gets_a_cache_that_holds_a_prompt_and_leaves_memory_for_scoring(load_on_gpu, gpu_gib, quantization):
    options = load_on_gpu(gpu_gib, quantization=quantization)
    assert options["kv_cache_memory_bytes"] > 2 * CONTEXT_LENGTH * CACHE_BYTES_PER_TOKEN
    activation_bytes = options["max_num_batched_tokens"] * 3 * QWEN_7B_CONFIG.intermediate_size * 2
    distribution_bytes = options["max_num_seqs"] * (30e6 + 24e6)
    llm_bytes = WEIGHT_BYTES[quantization] + options["kv_cache_memory_bytes"] + activation_bytes + distribution_bytes
    assert llm_bytes + OTHER_STAGES_BYTES < gpu_gib * GIB
    assert options["max_num_seqs"] >= 8


def test_engine_args_override_the_plan(load_on_gpu):
    options = load_on_gpu(79.2, engine_args={"gpu_memory_utilization": 0.5, "max_num_seqs": 3})
    assert options["max_num_seqs"] == 3
    assert WEIGHT_BYTES[None] + options["kv_cache_memory_bytes"] < 0.5 * 79.2 * GIB


def test_a_16_gb_gpu_needs_nf4(load_on_gpu, monkeypatch):
    with pytest.raises(InputError, match="pass --quantization nf4"):
        load_on_gpu(14.7)
    load_transformers_engine = Mock()
    monkeypatch.setattr(loading, "_load_transformers_engine", load_transformers_engine)
    load_on_gpu(14.7, quantization="nf4")
    assert load_transformers_engine.call_args.args[-1]["memory_share"] == pytest.approx(1 - 6 / 14.7)


def test_each_card_gets_a_default_llm_that_fits_it():
    weight_bytes = {
        "Qwen/Qwen2.5-7B-Instruct": WEIGHT_BYTES[None],
        "HuggingFaceTB/SmolLM3-3B": 6.16e9,
        "HuggingFaceTB/SmolLM2-360M-Instruct": 0.73e9,
    }
    names = [get_hardware_defaults(int(gpu_gib * GIB))["llm"] for gpu_gib in (22.4, 14.6, 11.6)]
    assert names == list(weight_bytes)
    for min_bytes, defaults in DEFAULTS_BY_GPU_BYTES:
        assert compute_memory_fraction(defaults["llm"], weight_bytes[defaults["llm"]], min_bytes) > 0.5
