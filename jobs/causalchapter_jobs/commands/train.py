"""The training job: labelled lectures in, a model directory out."""

import os
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from causalchapter.ingest.labels.reader import describe_skipped_lectures
from causalchapter.records.examples import LectureExample
from causalchapter.settings import CAPTIONER_DEFAULTS, PRESETS, TrainSettings, WeightsConfig
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.hub import require_models
from causalchapter.store.locations import open_filesystem
from causalchapter.store.model_directory import SHIPPED_MODEL
from causalchapter.training.events import STEP_UNIT, EventCallback, Progress, TrainingEvent, ignore_event
from causalchapter.training.recipe import open_initial_models, plan_training
from causalchapter_jobs.cluster.runtime import Location, Runtime
from causalchapter_jobs.config import get_hardware_defaults, validate_settings
from causalchapter_jobs.ray_executor import RayExecutor
from causalchapter_jobs.training.captioner import train_captioner
from causalchapter_jobs.training.data import open_training_data
from causalchapter_jobs.training.result import TrainingResult, build_training_metadata
from causalchapter_jobs.training.work_directory import WORK_DIRECTORY, get_work_uri, require_no_model


def train(
    data: Location,
    model_dir: Location,
    *,
    progress: Callable[[int, int, dict[str, float]], None] | None = None,
    on_event: EventCallback = ignore_event,
    **overrides: Any,
) -> TrainingResult:
    """Train a segmenter, a title generator, both, or a captioner. The keywords are TrainSettings.

    `on_event` takes every phase's messages and progress. `progress` takes only the completed step count, the total
    step count and the last step's losses. After an interruption, the same call resumes.
    """

    def dispatch_event(event: TrainingEvent) -> None:
        on_event(event)
        if progress and isinstance(event, Progress) and event.unit_name == STEP_UNIT:
            progress(event.completed_count, event.total_count, event.losses)

    settings = _resolve_settings(overrides)
    with Runtime(settings.address, settings.gpus) as runtime:
        model_directory = open_filesystem(model_dir)
        if not any(model_directory.list(WORK_DIRECTORY)):
            require_no_model(model_directory)
        train_model = train_captioner if settings.part == "captioner" else _train_chaptering_model
        result = train_model(os.fspath(data), model_directory, settings, runtime, dispatch_event)
        result.write_report(model_directory)
        model_directory.delete_directory(WORK_DIRECTORY)
        return result


def _resolve_settings(overrides: dict[str, Any]) -> TrainSettings:
    user_settings = validate_settings(TrainSettings, overrides)
    part_defaults = CAPTIONER_DEFAULTS if user_settings.part == "captioner" else {}
    preset_values = PRESETS[user_settings.preset] if user_settings.preset else {}
    return validate_settings(TrainSettings, part_defaults | preset_values | overrides)


def _train_chaptering_model(
    data_uri: str,
    model_directory: FileSystem,
    settings: TrainSettings,
    runtime: Runtime,
    on_event: EventCallback,
) -> TrainingResult:
    skipped: dict[str, str | None] = {}
    training_data = open_training_data(data_uri, settings, skipped.__setitem__)
    for line in describe_skipped_lectures(skipped):
        on_event(line)
    on_event("Starting Ray")
    defaults = get_hardware_defaults(RayExecutor(runtime).get_gpu_bytes())
    initial_models = open_initial_models(settings, defaults["llm"])
    require_models([name for name in (settings.text_model, settings.llm) if name])
    on_event("Reading the lectures")
    examples = training_data.load_examples(get_work_uri(model_directory), runtime)
    recipe, split = plan_training(settings, initial_models, examples, defaults)
    on_event(
        f"Lectures: {len(split.train):,} for training, {len(split.validation):,} for validation, "
        f"{len(split.held_out):,} held out"
    )

    from causalchapter_jobs.training.ray_trainer import forward_events, run_training, score_models

    metadata = build_training_metadata(
        settings,
        recipe,
        initial_models.artifacts,
        lectures=len(split.train),
        model_labelled_lectures=sum(example.is_model_labeled for example in split.train),
    )
    example_keys = [_get_example_key(example) for example in split.train + split.validation]
    evaluations = {}
    with forward_events(runtime, on_event) as send_event:
        history = run_training(recipe, split, example_keys, settings, model_directory, metadata, runtime, send_event)
        if split.held_out:
            weights_by_name = _list_compared_models(model_directory.uri, settings)
            cache_uri = get_work_uri(model_directory)
            evaluations = score_models(split.held_out, recipe, weights_by_name, cache_uri, runtime, send_event)
    return TrainingResult.from_split(split, evaluations, "lecture", history)


def _get_example_key(example: LectureExample) -> object:
    return example.video_id, [asdict(chapter) for chapter in example.chapters], [unit.text for unit in example.units]


def _list_compared_models(model_uri: str, settings: TrainSettings) -> dict[str, WeightsConfig]:
    """The last is the baseline of the verdict: the model that the user would otherwise keep."""
    uris_by_name = {"new": model_uri, "default": None}
    if settings.start not in (None, "scratch", SHIPPED_MODEL):
        uris_by_name["start"] = settings.start
    return {name: WeightsConfig(model=uri, commercial=settings.commercial) for name, uri in uris_by_name.items()}
