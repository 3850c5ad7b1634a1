"""The phases of a training run on one worker: encoding, the steps with early stopping, and calibration."""

import random
from collections.abc import Iterator
from functools import partial
from statistics import fmean
from typing import Any

from causalchapter.records.examples import LectureExample
from causalchapter.segmenter.segmenter import Segmenter
from causalchapter.settings import SegmentationConfig
from causalchapter.training.calibration import CalibrationLecture, calibrate_thresholds
from causalchapter.training.events import STEP_UNIT, EventCallback, Progress, track_progress
from causalchapter.training.history import LossHistory
from causalchapter.training.loop import Trainer, gather_shards, select_shard
from causalchapter.training.objective import ChapteringObjective
from causalchapter.training.recipe import Recipe
from causalchapter.training.splitting import DatasetSplit

#: Training lectures fill the calibration set up to this size, because a few lectures' chapter counts are noisy.
CALIBRATION_LECTURE_COUNT = 40


def prepare_trainer(
    objective: ChapteringObjective, split: DatasetSplit[LectureExample], seed: int, on_event: EventCallback
) -> Trainer[LectureExample]:
    """With a frozen encoder, this encodes the worker's shard of the lectures into the shared cache."""
    if objective.frozen_encoder:
        on_event("Encoding the lectures")
        for example in track_progress(select_shard(split.train + split.validation), "lectures", on_event):
            objective.frozen_encoder.encode(example)
    validate = partial(_compute_validation_losses, objective, split.validation) if split.validation else None
    return Trainer(objective, split.train, objective.settings, seed, validate)


def _compute_validation_losses(objective: ChapteringObjective, examples: list[LectureExample]) -> dict[str, float]:
    rows = gather_shards([objective.compute_validation_losses(example) for example in select_shard(examples)])
    names = sorted({name for row in rows for name in row})
    return {name: fmean(row[name] for row in rows if name in row) for name in names}


def run_reported_steps(trainer: Trainer[Any], on_event: EventCallback) -> Iterator[dict[str, float]]:
    """`trainer.run_steps`, with an event for each step and each validation."""
    history = trainer.history
    on_event(f"Resuming from the checkpoint at step {trainer.step:,}" if trainer.step else "Training")
    on_event(Progress(STEP_UNIT, trainer.step, trainer.step_count))
    reported_count = len(history.validation)
    for losses in trainer.run_steps():
        for entry in history.validation[reported_count:]:
            values = ", ".join(f"{name} {value:.4f}" for name, value in entry.losses.items())
            on_event(f"Validation loss at step {entry.step:,} of {trainer.step_count:,}: {values}")
        reported_count = len(history.validation)
        on_event(Progress(STEP_UNIT, trainer.step, trainer.step_count, losses))
        yield losses
    if trainer.step < trainer.step_count:
        on_event(f"Stopped early at step {trainer.step:,}, because the validation loss no longer falls")


def calibrate_segmenter(
    objective: ChapteringObjective,
    recipe: Recipe,
    split: DatasetSplit[LectureExample],
    history: LossHistory,
    on_event: EventCallback,
) -> None:
    """Update the thresholds in the segmenter's config, if the run had validation lectures and changed the weights."""
    model = objective.segmenter
    if not model or not split.validation or history.best_step == 0:
        return
    on_event("Calibrating the number of chapters")
    shuffled_train = random.Random(recipe.seed).sample(split.train, len(split.train))
    examples = split.validation + shuffled_train[: max(0, CALIBRATION_LECTURE_COUNT - len(split.validation))]
    lectures = []
    with objective.disable_dropout():
        segmenter = Segmenter(model.head, model.config, SegmentationConfig())
        for example in track_progress(examples, "lectures", on_event):
            vectors = objective.encode_units(example)
            segmentation = segmenter(example.units, vectors, example.frames, example.duration_s, example.chapters)
            lectures.append(CalibrationLecture.from_scores(example, segmentation.scores))
    model.config = calibrate_thresholds(model.config, lectures, recipe.keep_short_threshold)
