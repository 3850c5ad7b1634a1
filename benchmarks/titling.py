"""Compares titling with the paper's recipe, and with a lower bound (the floor): one prefill of each transcript.

Random weights never end a title, so every title is TITLE_TOKENS long with every method.
"""

import random
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import batched
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedModel

from benchmarks.common import build_word_tokenizer, generate_sentences, measure_seconds
from benchmarks.result import BenchmarkResult, BenchmarkResults
from causalchapter.llm.engine import Engine, Prefix, Prompt
from causalchapter.llm.transformers_engine import TransformersEngine
from causalchapter.nn.device import select_dtype
from causalchapter.nn.fp8_linear import quantize_to_fp8, supports_fp8
from causalchapter.records.chapter import build_chapters
from causalchapter.settings import TitlingConfig
from causalchapter.titling.csse import compute_output_difference
from causalchapter.titling.inputs import Language, TitlingInput
from causalchapter.titling.prompts import PromptBuilder
from causalchapter.titling.titler import Titler

SHAPE_FIELDS = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
)
CHAPTER_TOKENS = 2250
TITLE_TOKENS = 12
MICRO_BATCH_SIZE = 8
#: The positions at which an engine's distributions are compared with those of transformers' own forward pass.
PROBE_TOKENS = 32
LANGUAGE = Language("und", "English")


@dataclass(frozen=True)
class ModelPreset:
    #: The values of SHAPE_FIELDS.
    shape: tuple[int, ...]
    vocabulary_size: int
    max_chapter_tokens: int
    #: The number of lectures that are titled at once, for each measurement.
    lecture_counts: tuple[int, ...]


MODEL_PRESETS = {
    "Llama-3.1-8B": ModelPreset((4096, 14336, 32, 32, 8), 128256, 7000, (1, 24)),
    "SmolLM2-360M": ModelPreset((960, 2560, 32, 15, 5), 49152, 512, (1, 3)),
    "a tiny model": ModelPreset((64, 128, 2, 4, 2), 500, 100, (2,)),
}


class Workload:
    def __init__(self, device: torch.device, tiny: bool) -> None:
        full_size_name = "Llama-3.1-8B" if device.type == "cuda" else "SmolLM2-360M"
        self.model_name = "a tiny model" if tiny else full_size_name
        self.preset = MODEL_PRESETS[self.model_name]
        config = LlamaConfig(
            **dict(zip(SHAPE_FIELDS, self.preset.shape, strict=True)),
            vocab_size=self.preset.vocabulary_size,
            max_position_embeddings=8192,
            architectures=["LlamaForCausalLM"],
        )
        with device:
            self.model = AutoModelForCausalLM.from_config(config, dtype=select_dtype(device)).eval()
        self.prompts = PromptBuilder(build_word_tokenizer(self.preset.vocabulary_size), TITLE_TOKENS)

    def generate_lectures(self, count: int, rng: random.Random) -> list[TitlingInput]:
        preset = self.preset
        return [
            generate_lecture(CHAPTER_TOKENS, preset.vocabulary_size, rng, preset.max_chapter_tokens)
            for _ in range(count)
        ]

    def generate_warm_up_lecture(self, rng: random.Random) -> TitlingInput:
        return generate_lecture(40, self.preset.vocabulary_size, rng)

    def build_titler(self, engine: Engine | None = None) -> Titler:
        """Also warms the titler up. A TransformersEngine modifies the model, so time the baselines first."""
        engine = engine or TransformersEngine(self.model)
        titler = Titler(engine, self.prompts, TitlingConfig(title_tokens=TITLE_TOKENS))
        titler([self.generate_warm_up_lecture(random.Random(0))])
        return titler

    def build_vllm_engine(self, **options: Any) -> Engine:
        from causalchapter.llm.vllm_engine import VllmEngine

        with TemporaryDirectory() as model_directory:
            self.model.config.save_pretrained(model_directory)
            return VllmEngine(model_directory, **{"load_format": "dummy", "dtype": self.model.dtype, **options})


def run_benchmark(device: torch.device, tiny: bool) -> BenchmarkResults:
    workload = Workload(device, tiny)
    model = workload.model
    rng = random.Random(0)
    lecture_sets = [workload.generate_lectures(count, rng) for count in workload.preset.lecture_counts]
    run_paper_recipe(model, workload.prompts, workload.generate_warm_up_lecture(rng))
    baselines = [measure_baselines(workload, lectures) for lectures in lecture_sets]

    probe_ids = _build_prefixes(workload.prompts, lecture_sets[0][0])[0]
    expected_logits = model(torch.tensor([probe_ids], device=device), logits_to_keep=PROBE_TOKENS).logits[0]

    def measure_engine(label: str, engine: Engine, has_same_weights: bool = True) -> BenchmarkResults:
        titler = workload.build_titler(engine)
        note = f"KL {measure_divergence(engine, probe_ids, expected_logits):.1e}" if has_same_weights else ""
        for lectures, baseline_seconds in zip(lecture_sets, baselines, strict=True):
            token_count = sum(map(_count_tokens, lectures)) // len(lectures)
            seconds = measure_seconds(partial(titler, deepcopy(lectures))) / len(lectures)
            description = (
                f"A lecture of {token_count:,} tokens, {len(lectures)} at once, {workload.model_name}, {label}"
            )
            yield BenchmarkResult(description, seconds, baseline_seconds, note)

    if device.type == "cuda":
        yield from measure_engine("uncompiled", TransformersEngine(model, compile_layers=False))
    yield from measure_engine("transformers", TransformersEngine(model))
    if supports_fp8(device):
        quantize_to_fp8(model, device)
        yield from measure_engine("FP8", TransformersEngine(model))
    if device.type == "cuda" and find_spec("vllm"):
        model.to("meta")
        torch.cuda.empty_cache()
        yield from measure_engine(
            "vLLM", workload.build_vllm_engine(gpu_memory_utilization=0.8), has_same_weights=False
        )


def measure_baselines(workload: Workload, lectures: list[TitlingInput]) -> dict[str, float]:
    """Each baseline's mean seconds per lecture."""
    baseline_seconds = {}
    for name, run_baseline in (("recipe", run_paper_recipe), ("floor", prefill_transcripts)):
        calls = [partial(run_baseline, workload.model, workload.prompts, lecture) for lecture in deepcopy(lectures)]
        baseline_seconds[name] = mean(map(measure_seconds, calls))
    return baseline_seconds


def measure_divergence(engine: Engine, ids: list[int], expected_logits: torch.Tensor) -> float:
    """The mean KL divergence of the engine from `expected_logits`, which belong to the last tokens of `ids`."""
    prefix = Prefix(ids[: 1 - len(expected_logits)])
    engine.reserve_prefixes({prefix: len(expected_logits)})
    (actual,) = engine.compute_distributions([Prompt(prefix, [])], [[*ids[len(prefix.ids) :], 0]])
    return float(compute_output_difference(expected_logits.float().log_softmax(-1), actual))


def generate_lecture(
    chapter_tokens: int, vocabulary_size: int, rng: random.Random, max_chapter_tokens: int = 7000
) -> TitlingInput:
    """Like the paper's lectures, it has a mean of 4.3 chapters, of uneven length."""
    chapter_count = rng.choice([3, 4, 4, 5, 5, 5])
    lengths = [round(0.9 * chapter_tokens * rng.lognormvariate(0, 0.45)) for _ in range(chapter_count)]
    sentences = [generate_sentences(min(length, max_chapter_tokens), vocabulary_size, rng) for length in lengths]
    chapters = build_chapters([600.0 * index for index in range(chapter_count)], 600.0 * chapter_count)
    return TitlingInput(chapters, sentences, np.eye(chapter_count), LANGUAGE)


def _count_tokens(lecture: TitlingInput) -> int:
    return sum(len(sentence.split()) for sentences in lecture.sentences for sentence in sentences)


def _build_prefixes(prompts: PromptBuilder, lecture: TitlingInput) -> list[list[int]]:
    return [prompts.build_prefix(lecture, index, 8000).ids for index in range(len(lecture.chapters))]


def prefill_transcripts(model: PreTrainedModel, prompts: PromptBuilder, lecture: TitlingInput) -> None:
    for prefix in _build_prefixes(prompts, lecture):
        model(torch.tensor([prefix], device=model.device), logits_to_keep=1, use_cache=False)


def run_paper_recipe(model: PreTrainedModel, prompts: PromptBuilder, lecture: TitlingInput) -> None:
    """Titles one lecture in padded micro-batches. Every request computes its whole transcript again."""
    prefixes = _build_prefixes(prompts, lecture)
    drafts = _generate_titles(model, [prefix + prompts.build_first_pass(LANGUAGE) for prefix in prefixes])
    for index, draft_ids in enumerate(drafts):
        lecture.update_chapter(index, draft_title=prompts.decode_title(draft_ids))

    def build_second_pass(k: int, omitted_index: int | None = None) -> list[int]:
        return prefixes[k] + prompts.build_second_pass(lecture, k, [j for j in range(k) if j != omitted_index])

    ranked_indices = range(1, len(prefixes))  # The first chapter has no candidates.
    references = _generate_titles(model, [build_second_pass(k) for k in ranked_indices])
    requests = [build_second_pass(k, j) + references[k - 1] for k in ranked_indices for j in (None, *range(k))]
    logits = [
        model(**batch, logits_to_keep=TITLE_TOKENS + 1, use_cache=False).logits
        for batch in _iterate_padded_batches(requests, model.device)
    ]
    log_probabilities = torch.cat(logits)[:, :-1].float().log_softmax(-1)
    for full, *ablations in log_probabilities.split([k + 1 for k in ranked_indices]):
        torch.stack([compute_output_difference(full, ablated) for ablated in ablations]).tolist()
    _generate_titles(model, [build_second_pass(k) for k in range(len(prefixes))])


def _generate_titles(model: PreTrainedModel, requests: list[list[int]]) -> list[list[int]]:
    options = {"min_new_tokens": TITLE_TOKENS, "max_new_tokens": TITLE_TOKENS, "do_sample": False, "pad_token_id": 0}
    titles = []
    for batch in _iterate_padded_batches(requests, model.device):
        titles += model.generate(**batch, **options)[:, -TITLE_TOKENS:].tolist()
    return titles


def _iterate_padded_batches(requests: list[list[int]], device: torch.device) -> Iterator[dict[str, torch.Tensor]]:
    for batch in batched(requests, MICRO_BATCH_SIZE):
        rows = [torch.tensor(request) for request in batch]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side="left").to(device)
        yield {"input_ids": ids, "attention_mask": (ids != 0).long()}
