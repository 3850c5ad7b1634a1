import json
import os
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from causalchapter.errors import InputError
from causalchapter.llm.config import GeneratorConfig
from causalchapter.records.frame_features import FRAME_EMBEDDING_SIZE, FrameFeatures
from causalchapter.records.segmentation import STATE_SIZE
from causalchapter.segmenter.losses import compute_segmenter_losses
from causalchapter.segmenter.segmenter import compute_chapter_means
from causalchapter.settings import EngineConfig, OptimizerConfig, PrecisionConfig, TitlingConfig
from causalchapter.store.locations import open_filesystem
from causalchapter.titling import generator as generator_module
from causalchapter.titling.generator import TitleGenerator
from causalchapter.titling.inputs import Language
from causalchapter.titling.loading import load_titler
from causalchapter.training.loop import Trainer
from causalchapter.training.objective import ChapteringObjective
from support import cpu_vllm
from support.inputs import ROOT, TIDES_SUBTITLES, make_titling_input
from support.training import LECTURE_EXAMPLES, make_tiny_segmenter

pytestmark = pytest.mark.slow

FLOAT32 = PrecisionConfig(dtype="float32")
FRAMES = FrameFeatures(
    np.arange(8) * 60.0, np.ones(8, bool), np.random.default_rng(0).normal(size=(8, FRAME_EMBEDDING_SIZE))
)
TARGET_IDS = [500, 600, 700]


def make_generator(llm, precision=FLOAT32, **overrides):
    torch.manual_seed(0)
    config = {"transcript_tokens": 48, "rank": 4, "visual_tokens": 2, "temporal_tokens": 1, **overrides}
    return TitleGenerator.load(GeneratorConfig(llm=str(llm), **config), precision).train()


def randomize_adapter(generator):
    """`lora_B` is initialized to zero, which gives `lora_A` no gradient. Both are rounded to the stored float16."""
    for name, weight in generator.get_trainable_parameters().items():
        if "lora_B" in name:
            weight.data.normal_(0, 0.05)
        if "lora_A" in name or "lora_B" in name:
            weight.data.copy_(weight.half())
    return generator


def write_generator(generator, directory):
    ChapteringObjective(None, generator, OptimizerConfig()).write_model(open_filesystem(directory), {})


def make_lecture_with_frames():
    states = torch.randn(3, STATE_SIZE, generator=torch.Generator().manual_seed(0))
    return replace(make_titling_input(TIDES_SUBTITLES, 3), frames=FRAMES, states=states)


def make_lecture_variants():
    """Return a lecture with frames, one with text only, and one in a language that the adapter was not trained on."""
    return [
        make_lecture_with_frames(),
        make_titling_input(TIDES_SUBTITLES, 3),
        replace(make_lecture_with_frames(), language=Language("de", "German")),
    ]


def compute_engine_distributions(model_directory, lectures=None, **engine_settings):
    """Return the distributions along TARGET_IDS, for the first pass of the second chapter of each lecture."""
    llm = json.loads((model_directory / "generator.json").read_text())["config"]["llm"]
    engine_config = EngineConfig(dtype="float32", **engine_settings)
    titler = load_titler(TitlingConfig(llm=llm, transcript_tokens=48), engine_config, str(model_directory))
    distributions = []
    for lecture in lectures or [make_lecture_with_frames()]:
        for batch in titler.iterate_batches([lecture]):
            suffixes = [titler.prompts.build_first_pass(lecture.language)] * len(batch)
            distributions.append(titler.client.compute_distributions(batch, suffixes, [TARGET_IDS] * len(batch))[1])
    return torch.stack(distributions)


@pytest.fixture(scope="module")
def stored_generator(tiny_llms, tmp_path_factory):
    """A generator with a random adapter, and the directory that it was written to."""
    generator = randomize_adapter(make_generator(tiny_llms["qwen2"], lora_layers=1, visual_encoder="ctrm"))
    directory = tmp_path_factory.mktemp("model")
    write_generator(generator, directory)
    return generator, directory


def test_all_four_losses_decrease(tiny_llms):
    settings = OptimizerConfig(epochs=12, learning_rate=5e-4, adapter_learning_rate=3e-3, chapters_per_lecture=1)
    objective = ChapteringObjective(make_tiny_segmenter(), make_generator(tiny_llms["llama"]), settings)
    first_losses, *_, last_losses = Trainer(objective, LECTURE_EXAMPLES, settings, seed=0).run_steps()
    assert set(first_losses) == {"boundary", "reconstruction", "generation", "timestamp"}
    assert all(last_losses[name] < first_losses[name] for name in first_losses)


def test_validation_losses_are_repeatable_and_leave_the_models_in_training_mode(tiny_llms):
    settings = OptimizerConfig(chapters_per_lecture=2, shortest_transcript=32)
    generator = randomize_adapter(make_generator(tiny_llms["llama"]))
    objective = ChapteringObjective(make_tiny_segmenter(), generator, settings)
    losses = objective.compute_validation_losses(LECTURE_EXAMPLES[0])
    assert set(losses) == {"boundary", "generation"}
    assert objective.compute_validation_losses(LECTURE_EXAMPLES[0]) == losses
    assert objective.segmenter.training and generator.training


def test_each_loss_backpropagates_to_the_expected_modules(tiny_llms):
    segmenter = make_tiny_segmenter()
    generator = randomize_adapter(make_generator(tiny_llms["llama"]))
    objective = ChapteringObjective(segmenter, generator, OptimizerConfig(chapters_per_lecture=1))
    example = replace(LECTURE_EXAMPLES[0], frames=FRAMES)
    weights = segmenter.get_trainable_parameters() | generator.get_trainable_parameters()
    torch.manual_seed(1)
    losses, z = compute_segmenter_losses(segmenter, example)
    states = compute_chapter_means(z, example.units, example.chapters)
    losses |= next(objective.compute_chapter_losses(example, states, random.Random(0)))

    generator_modules = {"encoder", "fusion", "lora", "soft_tokens.visual", "soft_tokens.temporal"}
    expected_modules = {
        "boundary": {"encoder", "fusion", "classifier"},
        "reconstruction": {"encoder", "fusion", "predictor"},
        "generation": generator_modules,
        "timestamp": generator_modules,
    }
    all_modules = set().union(*expected_modules.values())
    for loss_name, loss in losses.items():
        gradients = torch.autograd.grad(loss, list(weights.values()), retain_graph=True, allow_unused=True)
        names_with_gradient = [
            name for name, gradient in zip(weights, gradients, strict=True) if gradient is not None and gradient.any()
        ]
        modules = {module for module in all_modules if any(module in name for name in names_with_gradient)}
        assert modules == expected_modules[loss_name]
    assert all("lora" in name for name in weights if name.startswith("model."))

    # The objective's per-chapter backward passes must give the gradient of the summed loss.
    timing_weight = segmenter.head.timing.weight
    (expected_gradient,) = torch.autograd.grad(sum(losses.values()), timing_weight)
    torch.manual_seed(1)
    objective.backward(example, 1, random.Random(0))
    torch.testing.assert_close(timing_weight.grad, expected_gradient)


def test_gradient_checkpointing_does_not_change_the_gradients(tiny_llms, monkeypatch):
    gradients = []
    for checkpoint_tokens in (2048, 8):
        monkeypatch.setattr(generator_module, "CHECKPOINT_TOKENS", checkpoint_tokens)
        generator = randomize_adapter(make_generator(tiny_llms["llama"]))
        lecture = make_lecture_with_frames()
        lecture.update_chapter(1, title="Two bulges")
        sum(generator.compute_losses(lecture, 1, 48, random.Random(0)).values()).backward()
        gradients.append({name: weight.grad for name, weight in generator.get_trainable_parameters().items()})
    assert generator.model.is_gradient_checkpointing
    torch.testing.assert_close(*gradients)


def test_nf4_supports_training_and_inference(tiny_llms, tmp_path):
    generator = make_generator(tiny_llms["llama"], PrecisionConfig(dtype="float32", quantization="nf4"))
    settings = OptimizerConfig(epochs=2, chapters_per_lecture=1)
    objective = ChapteringObjective(None, generator, settings)
    list(Trainer(objective, LECTURE_EXAMPLES, settings, seed=0).run_steps())
    objective.write_model(open_filesystem(tmp_path), {})
    assert all(weight.any() for name, weight in generator.get_trainable_parameters().items() if "lora_B" in name)
    assert compute_engine_distributions(tmp_path, quantization="nf4").isfinite().all()


@torch.no_grad()
def test_training_transformers_vllm_and_plain_peft_give_the_same_distributions(stored_generator, tmp_path):
    generator, directory = stored_generator
    prompts = generator.prompts
    lectures = make_lecture_variants()
    video_lecture, text_lecture, german_lecture = lectures

    def compute_training_distributions(lecture):
        pairs = [(prompts.build_first_pass(lecture.language), TARGET_IDS)]
        return generator.forward_prefix(lecture, 1, 48).compute_log_probabilities(pairs)[0]

    def compute_reference_distributions(model, lecture):
        ids = prompts.build_prefix(lecture, 1, 48).ids + prompts.build_first_pass(lecture.language) + TARGET_IDS[:-1]
        return model(torch.tensor([ids])).logits[0, -len(TARGET_IDS) :].log_softmax(-1)

    expected_video = compute_training_distributions(video_lecture)
    expected_text = compute_training_distributions(text_lecture)
    assert (expected_video - expected_text).abs().max() > 0.01

    # The adapter is disabled for a language that it was not trained on.
    base_model = AutoModelForCausalLM.from_pretrained(generator.config.llm)
    expected_german = compute_reference_distributions(base_model, german_lecture)
    assert (compute_reference_distributions(base_model, text_lecture) - expected_text).abs().max() > 0.01

    peft_model = PeftModel.from_pretrained(base_model, directory / "adapter")
    torch.testing.assert_close(compute_reference_distributions(peft_model, text_lecture), expected_text)

    expected = torch.stack([expected_video, expected_text, expected_german])
    torch.testing.assert_close(compute_engine_distributions(directory, lectures), expected, atol=1e-4, rtol=0)

    environment = {**os.environ, **cpu_vllm.ENVIRONMENT, "PYTHONPATH": str(ROOT / "tests")}
    subprocess.run([sys.executable, __file__, directory, tmp_path / "vllm"], env=environment, check=True)
    vllm_distributions = safetensors.torch.load_file(tmp_path / "vllm")["distributions"]
    torch.testing.assert_close(vllm_distributions, expected, atol=1e-4, rtol=0)


@pytest.mark.usefixtures("skip_title_validation")
def test_with_an_adapter_a_rewrite_needs_a_likelihood_gain_of_rewrite_margin(stored_generator):
    generator, directory = stored_generator
    settings = TitlingConfig(llm=generator.config.llm, transcript_tokens=48, title_tokens=4, rewrite_margin=0)
    titler = load_titler(settings, EngineConfig(dtype="float32"), str(directory))
    lecture = make_titling_input(TIDES_SUBTITLES, 1)
    titler([lecture])
    (chapter,) = lecture.chapters
    assert chapter.title != chapter.draft_title

    suffix = titler.prompts.build_second_pass(lecture, 0, [])
    targets = [generator.prompts.chat.encode_target(title)[:4] for title in (chapter.title, chapter.draft_title)]
    rows = generator.forward_prefix(lecture, 0, 48).compute_log_probabilities([(suffix, target) for target in targets])
    rewrite_likelihood, draft_likelihood = (
        row[range(len(target)), target].sum().item() for row, target in zip(rows, targets, strict=True)
    )
    gain = rewrite_likelihood - draft_likelihood
    for margin, expected_title in ((gain - 0.01, chapter.title), (gain + 0.01, chapter.draft_title)):
        titler.settings = replace(settings, rewrite_margin=margin)
        retitled_lecture = make_titling_input(TIDES_SUBTITLES, 1)
        titler([retitled_lecture])
        assert retitled_lecture.chapters[0].title == expected_title


@pytest.mark.usefixtures("skip_title_validation")
def test_the_adapter_changes_titles_but_not_summaries(stored_generator):
    generator, directory = stored_generator
    settings = TitlingConfig(llm=generator.config.llm, transcript_tokens=48, title_tokens=4, summaries=True)

    def generate_first_chapter(generator_uri):
        lecture = make_lecture_with_frames()
        titler = load_titler(settings, EngineConfig(dtype="float32"), generator_uri)
        titler([lecture])
        return lecture.chapters[0]

    adapter_chapter = generate_first_chapter(str(directory))
    base_chapter = generate_first_chapter(None)
    assert adapter_chapter.summary
    assert adapter_chapter.summary == base_chapter.summary
    assert adapter_chapter.title != base_chapter.title


def test_an_adapter_for_another_llm_is_rejected(stored_generator, tiny_llms):
    _, directory = stored_generator
    with pytest.raises(InputError, match=r"was trained on .*qwen2.*, not on .*llama"):
        load_titler(TitlingConfig(llm=str(tiny_llms["llama"]), transcript_tokens=48), EngineConfig(), str(directory))


def test_an_adapter_for_other_modules_is_rejected(stored_generator, tmp_path):
    generator, _ = stored_generator
    write_generator(generator, tmp_path)
    path = tmp_path / "adapter/adapter_model.safetensors"
    weights = safetensors.torch.load(path.read_bytes())
    safetensors.torch.save_file({name.replace("layers", "blocks"): weight for name, weight in weights.items()}, path)
    for engine in ("transformers", "vllm"):
        with pytest.raises(InputError, match="does not match the modules"):
            compute_engine_distributions(tmp_path, engine=engine)


def test_an_example_without_a_target_title_is_rejected(stored_generator):
    generator, _ = stored_generator
    example = LECTURE_EXAMPLES[0]
    untitled_example = replace(example, chapters=[replace(chapter, title=None) for chapter in example.chapters])
    with pytest.raises(InputError, match="no target left"):
        ChapteringObjective(None, generator, OptimizerConfig()).backward(untitled_example, 1, random.Random(0))


def test_transcript_tokens_that_exceed_the_context_length_are_rejected(tiny_llms):
    with pytest.raises(InputError, match="would cut off the titles"):
        make_generator(tiny_llms["llama"], transcript_tokens=2048)


if __name__ == "__main__":  # vLLM reads its environment on import, so it runs in a separate process.
    model_directory, output_path = sys.argv[1:]
    distributions = compute_engine_distributions(
        Path(model_directory), make_lecture_variants(), engine="vllm", engine_args=cpu_vllm.ENGINE_ARGS
    )
    safetensors.torch.save_file({"distributions": distributions}, output_path)
