"""Equation 11: L = L_bd + L_rec + L_gen + L_time, restricted to the terms of the models being trained."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from causalchapter.errors import InputError
from causalchapter.llm.config import open_generator
from causalchapter.nn.device import select_device
from causalchapter.records.examples import LectureExample
from causalchapter.segmenter.config import open_segmenter
from causalchapter.segmenter.losses import compute_segmenter_losses
from causalchapter.segmenter.model import SegmenterModel
from causalchapter.segmenter.segmenter import compute_chapter_means
from causalchapter.settings import OptimizerConfig
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.model_directory import GENERATOR_HEADER, SEGMENTER_HEADER, write_artifact
from causalchapter.titling.generator import TitleGenerator
from causalchapter.titling.inputs import Language, TitlingInput, group_sentences_by_chapter
from causalchapter.training.loop import Batch, ParameterGroup, group_parameters
from causalchapter.training.recipe import Recipe
from causalchapter.training.vector_cache import CachedEncoder

#: The segmenter's head and the projections are not pretrained, so their learning rates are higher by these factors.
HEAD_RATE_MULTIPLIER = 6
PROJECTION_RATE_MULTIPLIER = 3
#: Over a frozen encoder the head is usually pretrained and the data small, and the higher rate overfits at once.
FINE_TUNED_HEAD_RATE_MULTIPLIER = 2
#: The losses of the task itself. The auxiliary ones can fall while the model gets worse.
VALIDATION_LOSSES = ("boundary", "generation")


@dataclass(frozen=True)
class ChapteringObjective:
    segmenter: SegmenterModel | None
    generator: TitleGenerator | None
    settings: OptimizerConfig
    #: If set, the segmenter's encoder is not trained, and its vectors come from here.
    frozen_encoder: CachedEncoder | None = None

    @classmethod
    def from_recipe(cls, recipe: Recipe, examples: Sequence[LectureExample], cache: FileSystem) -> Self:
        torch.manual_seed(recipe.seed)
        segmenter = None
        frozen_encoder = None
        if recipe.segmenter:
            segmenter = SegmenterModel(recipe.segmenter)
            if recipe.segmenter_start:
                segmenter.load_weights(open_segmenter(recipe.segmenter_start))
            segmenter.to(select_device()).train()
            if recipe.optimising.freeze_encoder and recipe.segmenter.modalities != "frames":
                frozen_encoder = CachedEncoder(segmenter.encoder, cache)
        generator = None
        if recipe.generator:
            generator = TitleGenerator.load(recipe.generator, recipe.precision).train()
            generator.soft_tokens.fit_center([example.frames for example in examples if example.frames])
            if recipe.generator_start and (artifact := open_generator(recipe.generator_start)):
                generator.load_weights(artifact)
        return cls(segmenter, generator, recipe.optimising, frozen_encoder)

    def write_model(self, filesystem: FileSystem, metadata: dict[str, Any]) -> None:
        for header_name, model in ((SEGMENTER_HEADER, self.segmenter), (GENERATOR_HEADER, self.generator)):
            if model:
                write_artifact(filesystem, header_name, model.config, model.serialize_weights(), **metadata)

    def get_parameter_groups(self) -> list[ParameterGroup]:
        weights: dict[str, Tensor] = {}
        for model in (self.segmenter, self.generator):
            if model:
                weights |= model.get_trainable_parameters()
        rates_by_prefix = {
            "encoder.": self.settings.learning_rate,
            "head.": self.settings.learning_rate * HEAD_RATE_MULTIPLIER,
            "model.": self.settings.adapter_learning_rate,
            "soft_tokens.": self.settings.adapter_learning_rate * PROJECTION_RATE_MULTIPLIER,
        }
        if self.settings.freeze_encoder:
            del rates_by_prefix["encoder."]
            rates_by_prefix["head."] = self.settings.learning_rate * FINE_TUNED_HEAD_RATE_MULTIPLIER
        return group_parameters(weights, rates_by_prefix)

    def accumulate_gradients(self, batch: Batch[LectureExample]) -> dict[str, float]:
        totals = Counter[str]()
        for index in batch.local_indices:
            seed = batch.seeds[index]
            torch.manual_seed(seed)
            totals.update(self.backward(batch.examples[index], 1 / len(batch.examples), random.Random(seed)))
        return {name: total / len(batch.local_indices) for name, total in totals.items()}

    def backward(self, example: LectureExample, scale: float, rng: random.Random) -> dict[str, float]:
        """Accumulate the gradients of the losses of `example`, times `scale`, and return the unscaled losses.

        The generator gets detached chapter states, so each chapter's graph is freed before the next is built.
        The segmenter's backward pass runs last, and includes the gradient accumulated on the detached states.
        """
        if not self.segmenter:
            return self._backward_generator(example, None, scale, rng)
        text = _convert_to_tensor(self.frozen_encoder.encode(example)) if self.frozen_encoder else None
        losses, z = compute_segmenter_losses(self.segmenter, example, text)
        states = compute_chapter_means(z, example.units, example.chapters)
        detached_states = states.detach().requires_grad_()
        generator_losses = self._backward_generator(example, detached_states, scale, rng)
        total_loss = scale * _sum_losses(losses)
        if detached_states.grad is not None:
            total_loss = total_loss + (states * detached_states.grad).sum()
        total_loss.backward()
        return {name: loss.item() for name, loss in losses.items()} | generator_losses

    @torch.no_grad()
    def compute_validation_losses(self, example: LectureExample) -> dict[str, float]:
        """Return the VALIDATION_LOSSES of `example`. Each call samples the same chapters and prompts."""
        totals = Counter[str]()
        states = None
        with self.disable_dropout():
            if self.segmenter:
                text = _convert_to_tensor(self.encode_units(example))
                losses, z = compute_segmenter_losses(self.segmenter, example, text)
                totals.update({name: loss.item() for name, loss in losses.items()})
                states = compute_chapter_means(z, example.units, example.chapters)
            for losses in self.compute_chapter_losses(example, states, random.Random(example.video_id)):
                totals.update({name: loss.item() for name, loss in losses.items()})
        return {name: totals[name] for name in VALIDATION_LOSSES if name in totals}

    def encode_units(self, example: LectureExample) -> np.ndarray:
        """The segmenter's unit vectors, as `chapter` computes them."""
        assert self.segmenter
        if self.frozen_encoder:
            return self.frozen_encoder.encode(example)
        return self.segmenter.encoder.encode([unit.text for unit in example.units])

    @contextmanager
    def disable_dropout(self) -> Iterator[None]:
        models = [model for model in (self.segmenter, self.generator) if model]
        for model in models:
            model.eval()
        yield
        for model in models:
            model.train()

    def _backward_generator(
        self, example: LectureExample, states: Tensor | None, scale: float, rng: random.Random
    ) -> dict[str, float]:
        totals = Counter[str]()
        for losses in self.compute_chapter_losses(example, states, rng):
            (scale * _sum_losses(losses)).backward()
            totals.update({name: loss.item() for name, loss in losses.items()})
        return dict(totals)

    def compute_chapter_losses(
        self, example: LectureExample, states: Tensor | None, rng: random.Random
    ) -> Iterator[dict[str, Tensor]]:
        """Yield the generator's losses for each sampled chapter, weighted to sum to their mean."""
        if not self.generator:
            return
        target_indices = example.get_target_indices()
        if not target_indices and not self.segmenter:
            raise InputError(f"a batch has no target left: {example.video_id} has no chapter with a title and speech")
        sample_size = min(len(target_indices), self.settings.chapters_per_lecture or len(target_indices))
        sampled_indices = rng.sample(target_indices, sample_size)

        sentences = group_sentences_by_chapter(example.units, example.chapters)
        language = Language.from_tag(example.language)
        lecture = TitlingInput(example.chapters, sentences, np.zeros(0), language, example.frames, states)
        max_tokens = self.generator.config.transcript_tokens
        min_tokens = min(max_tokens, self.settings.shortest_transcript or max_tokens)
        for index in sampled_indices:
            token_limit = rng.randint(min_tokens, max_tokens)
            losses = self.generator.compute_losses(lecture, index, token_limit, rng)
            yield {name: loss / sample_size for name, loss in losses.items()}


def _convert_to_tensor(vectors: np.ndarray) -> Tensor:
    return torch.tensor(vectors, device=select_device()).float()


def _sum_losses(losses: dict[str, Tensor]) -> Tensor:
    return torch.stack(list(losses.values())).sum()
