"""Scoring a model on held-out lectures."""

from dataclasses import replace

import numpy as np

from causalchapter.llm.config import GeneratorConfig
from causalchapter.metrics.evaluation import Evaluation, score_boundaries
from causalchapter.metrics.pairs import EvaluationPair
from causalchapter.metrics.titles import score_titles
from causalchapter.model_selection import select_models
from causalchapter.records.chapter import build_chapters
from causalchapter.records.examples import LectureExample
from causalchapter.segmenter.segmenter import Segmenter
from causalchapter.segmenter.text_encoder import TextEncoder
from causalchapter.settings import EngineConfig, PrecisionConfig, SegmentationConfig, TitlingConfig, WeightsConfig
from causalchapter.store.filesystem import FileSystem
from causalchapter.titling.inputs import TitlingInput
from causalchapter.titling.loading import load_titler
from causalchapter.training.events import EventCallback, track_progress
from causalchapter.training.recipe import Recipe
from causalchapter.training.vector_cache import CachedEncoder


def score_model(
    examples: list[LectureExample], recipe: Recipe, weights: WeightsConfig, cache: FileSystem, on_event: EventCallback
) -> Evaluation:
    """Score the boundaries and, if `recipe` trains a generator, the titles generated for the reference boundaries."""
    llm = recipe.generator.llm if recipe.generator else ""
    models = select_models(weights, llm, llm)
    encoder = CachedEncoder(TextEncoder.load(models.segmenter.uri), cache)
    segmenter = Segmenter.load(models.segmenter.uri, SegmentationConfig())
    pairs = []
    lectures = []
    for example in track_progress(examples, "lectures", on_event):
        vectors = encoder.encode(example)
        segmentation = segmenter(example.units, vectors, example.frames, example.duration_s)
        pairs.append(EvaluationPair(example.video_id, segmentation.chapters, example.chapters))
        if recipe.generator:
            lectures.append(build_titling_input(example, segmenter, vectors))
    evaluation = score_boundaries(pairs, recipe.seed)
    if not recipe.generator:
        return evaluation

    on_event("Writing titles for the held-out lectures")
    generator_uri = models.generator.uri if models.generator else None
    _generate_titles(lectures, recipe.generator, recipe.precision, generator_uri)
    titled_pairs = [replace(pair, predicted=lecture.chapters) for pair, lecture in zip(pairs, lectures, strict=True)]
    title_scores = score_titles(titled_pairs, recipe.seed, use_java=False)
    return replace(evaluation, scores=evaluation.scores | title_scores)


def build_titling_input(example: LectureExample, segmenter: Segmenter, vectors: np.ndarray) -> TitlingInput:
    """The chapters have the reference boundaries of `example`, and no titles."""
    chapters = build_chapters([0.0, *example.boundaries], example.duration_s)
    segmentation = segmenter(example.units, vectors, example.frames, example.duration_s, chapters)
    return TitlingInput.from_segmentation(example.units, segmentation, example.language, example.frames)


def _generate_titles(
    lectures: list[TitlingInput], config: GeneratorConfig, precision: PrecisionConfig, generator_uri: str | None
) -> None:
    titling_config = TitlingConfig(llm=config.llm, transcript_tokens=config.transcript_tokens)
    engine_config = EngineConfig(dtype=precision.dtype, quantization=precision.quantization)
    titler = load_titler(titling_config, engine_config, generator_uri)
    titler(lectures)
