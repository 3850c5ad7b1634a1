"""One chapter's forward and backward pass through the title generator. A GPU uses the paper's preset."""

import random
from statistics import median

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from benchmarks.common import build_word_tokenizer, measure_seconds
from benchmarks.result import BenchmarkResult, BenchmarkResults
from benchmarks.titling import MODEL_PRESETS, SHAPE_FIELDS, generate_lecture
from causalchapter.llm.config import GeneratorConfig
from causalchapter.nn.device import select_dtype
from causalchapter.settings import PRESETS
from causalchapter.titling.generator import TitleGenerator
from causalchapter.titling.prompts import PromptBuilder

QWEN_SHAPE = (3584, 18944, 28, 28, 4)
QWEN_VOCABULARY_SIZE = 152064


def run_benchmark(device: torch.device, tiny: bool) -> BenchmarkResults:
    generator = build_generator(device, tiny)
    config = generator.config
    rng = random.Random(0)
    lecture = generate_lecture(
        4 * config.transcript_tokens, generator.model.config.vocab_size, rng, max_chapter_tokens=10**6
    )
    for index, sentences in enumerate(lecture.sentences):
        lecture.update_chapter(index, title=" ".join(sentences[0].split()[:8]))

    def run_step() -> None:
        losses = generator.compute_losses(lecture, 2, config.transcript_tokens, rng)
        torch.stack(list(losses.values())).sum().backward()

    seconds = median(measure_seconds(run_step) for _ in range(3))
    note = f"peak {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB" if device.type == "cuda" else ""
    description = f"A chapter of {config.transcript_tokens:,} tokens, rank {config.rank}, {config.llm}"
    yield BenchmarkResult(description, seconds, note=note)


def build_generator(device: torch.device, tiny: bool) -> TitleGenerator:
    """The weights are random."""
    shape: tuple[int, ...]
    if device.type == "cuda" and not tiny:
        shape = QWEN_SHAPE
        vocabulary_size = QWEN_VOCABULARY_SIZE
        paper_settings = {key: PRESETS["paper"][key] for key in ("transcript_tokens", "rank", "alpha")}
        config = GeneratorConfig(llm="Qwen2.5-7B", **paper_settings)
    else:
        model_name = "a tiny model" if tiny else "SmolLM2-360M"
        preset = MODEL_PRESETS[model_name]
        shape = preset.shape
        vocabulary_size = preset.vocabulary_size
        config = GeneratorConfig(llm=model_name, transcript_tokens=preset.max_chapter_tokens)
    model_config = AutoConfig.for_model(
        "qwen2", **dict(zip(SHAPE_FIELDS, shape, strict=True)), vocab_size=vocabulary_size
    )
    with device:
        model = AutoModelForCausalLM.from_config(model_config, dtype=select_dtype(device))
    return TitleGenerator(model, PromptBuilder(build_word_tokenizer(vocabulary_size)), config).train()
