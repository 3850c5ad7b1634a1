import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from causalchapter.llm.engine import Prefix, Prompt
from causalchapter.llm.loading import load_engine
from causalchapter.llm.packed_decoder import SUPPORTED_MODEL_TYPES
from causalchapter.llm.transformers_engine import TransformersEngine
from causalchapter.nn.fp8_linear import FP8_DTYPE
from causalchapter.settings import EngineConfig

SEQUENCES = [list(range(5, 45)), list(range(60, 70))]
REFERENCE_LENGTH = 4


def compute_engine_distributions(engine):
    """Of the last REFERENCE_LENGTH tokens of each of the SEQUENCES, in one batch."""
    prompts = [Prompt(Prefix(ids[:-REFERENCE_LENGTH]), []) for ids in SEQUENCES]
    engine.reserve_prefixes({prompt.prefix: REFERENCE_LENGTH for prompt in prompts})
    return torch.cat(engine.compute_distributions(prompts, [ids[-REFERENCE_LENGTH:] for ids in SEQUENCES]))


@torch.no_grad()
def compute_plain_distributions(model):
    logits = [model(torch.tensor([ids[:-1]])).logits[0, -REFERENCE_LENGTH:] for ids in SEQUENCES]
    return torch.cat(logits).log_softmax(-1)


@pytest.mark.parametrize("model_type", [*SUPPORTED_MODEL_TYPES, "qwen3"])
def test_packed_sequences_get_the_distributions_of_the_plain_model(model_type):
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = AutoConfig.for_model(model_type, vocab_size=100, num_hidden_layers=2, initializer_range=0.2, **shape)
    model = AutoModelForCausalLM.from_config(config)
    expected = compute_plain_distributions(model)
    torch.testing.assert_close(compute_engine_distributions(TransformersEngine(model)), expected, atol=1e-4, rtol=0)


def test_fp8_stores_the_layers_in_8_bits_and_stays_near_the_plain_model(tiny_llms):
    engine = load_engine(str(tiny_llms["qwen2"]), EngineConfig(dtype="float32", quantization="fp8"), 100)
    matrices = [weight for weight in engine.model.model.layers.parameters() if weight.ndim == 2]
    assert {weight.dtype for weight in matrices} == {FP8_DTYPE}
    expected = compute_plain_distributions(AutoModelForCausalLM.from_pretrained(tiny_llms["qwen2"]))
    divergence = (expected.exp() * (expected - compute_engine_distributions(engine))).sum(-1).mean()
    divergence_between_positions = (expected.exp() * (expected - expected.roll(1, 0))).sum(-1).mean()
    assert 0 < divergence < divergence_between_positions / 20
