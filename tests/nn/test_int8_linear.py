import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch import nn
from transformers import AutoModelForCausalLM

from causalchapter.llm.engine import Prefix, Prompt
from causalchapter.llm.loading import load_engine
from causalchapter.llm.transformers_engine import TransformersEngine
from causalchapter.nn.int8_linear import Int8Linear, quantize_to_int8, supports_int8
from causalchapter.settings import EngineConfig
from causalchapter.titling.csse import compute_output_difference

pytestmark = pytest.mark.skipif(not supports_int8(torch.device("cpu")), reason="needs an x86 CPU with AVX2")


@torch.no_grad()
def test_int8_is_accurate_despite_an_outlier_channel_and_independent_of_the_batch():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(256, 96))
    model[0].weight.normal_()
    inputs = torch.randn(2, 20, 256)
    inputs[..., 7] = 30
    inputs[0, 0] *= 1000
    expected = model(inputs)

    quantize_to_int8(model)
    actual = model(inputs)
    assert type(model[0]) is Int8Linear
    assert ((actual - expected).norm(dim=-1) / expected.norm(dim=-1)).max() < 0.03
    assert torch.allclose(model(inputs[1, 3:5]), actual[1, 3:5], atol=1e-3)


def test_the_setting_quantizes_the_layers_and_not_the_output(tiny_llms):
    model = load_engine(str(tiny_llms["llama"]), EngineConfig(quantization="int8"), 100).model
    assert Int8Linear in {type(module) for module in model.get_decoder().modules()}
    assert type(model.lm_head) is not Int8Linear


@pytest.mark.parametrize("has_adapter", [False, True])
def test_int8_transcripts_keep_the_differences_between_prompts_whatever_the_batch(tiny_llms, has_adapter):
    def compute_distributions(int8_transcripts, prefix_count):
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_pretrained(tiny_llms["llama"], dtype=torch.float32)
        lora_config = LoraConfig(r=4, lora_alpha=32, target_modules="all-linear", init_lora_weights=False)
        adapter = get_peft_model(model, lora_config) if has_adapter else None
        engine = TransformersEngine(model, adapter, int8_transcripts=int8_transcripts)
        prefixes = [
            Prefix([*range(5, 60), *range(100 + index, 140)], soft_token_offset=10, transcript_tokens=80)
            for index in range(prefix_count)
        ]
        engine.reserve_prefixes(dict.fromkeys(prefixes, 20), use_adapter=True)
        return [
            engine.compute_distributions([Prompt(prefix, suffix) for prefix in prefixes], [[7, 8]] * prefix_count)[0]
            for suffix in ([200, 201, 202, 203], [200, 202, 203])
        ]

    exact_full, exact_ablated = compute_distributions(False, 1)
    full, ablated = compute_distributions(True, 1)
    exact_support = compute_output_difference(exact_full, exact_ablated).item()
    assert not torch.equal(full, exact_full)
    assert compute_output_difference(exact_full, full) < exact_support / 10
    assert compute_output_difference(full, ablated).item() == pytest.approx(exact_support, rel=0.1)
    torch.testing.assert_close(compute_distributions(True, 3)[0], full, atol=1e-4, rtol=0)


def test_an_explicit_dtype_rounds_nothing(tiny_llms):
    model = load_engine(str(tiny_llms["llama"]), EngineConfig(dtype="float32"), 100).model
    assert Int8Linear not in {type(module) for module in model.modules()}
