"""`train --part captioner`: annotated clips in, a model directory out."""

from dataclasses import asdict, replace

from causalchapter.captioning.datasets import ClipDataset, load_clip_dataset
from causalchapter.errors import InputError, raise_if_errors
from causalchapter.metrics.captions import CaptionEvaluation, score_captions
from causalchapter.records.examples import ClipExample
from causalchapter.records.frame_features import Shot
from causalchapter.records.stages import Row, TranscribedLecture
from causalchapter.settings import EngineConfig, TrainSettings
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.hub import require_model
from causalchapter.store.inputs import create_default_tasks
from causalchapter.training.caption_recipe import make_caption_recipe, open_initial_captioner
from causalchapter.training.events import EventCallback
from causalchapter.training.splitting import DatasetSplit, split_examples
from causalchapter_jobs.cluster.runtime import Runtime
from causalchapter_jobs.config import get_hardware_defaults
from causalchapter_jobs.pipeline import wire_clip_features
from causalchapter_jobs.ray_executor import RayExecutor
from causalchapter_jobs.training.result import TrainingResult, build_training_metadata
from causalchapter_jobs.training.work_directory import get_work_uri


def train_captioner(
    data_uri: str,
    model_directory: FileSystem,
    settings: TrainSettings,
    runtime: Runtime,
    on_event: EventCallback,
) -> TrainingResult:
    dataset = load_clip_dataset(data_uri).select_splits("train", "val", None)
    initial_captioner = open_initial_captioner(settings)
    dataset = dataset.select_captioned(settings.skip_unlabelled)
    raise_if_errors([clip.error for clip in dataset.archive.lectures if clip.error])
    on_event("Starting Ray")
    defaults = get_hardware_defaults(RayExecutor(runtime).get_gpu_bytes())
    recipe = make_caption_recipe(settings, initial_captioner, defaults["llm"])
    require_model(recipe.config.llm)
    on_event("Reading the clips")
    examples = _load_examples(dataset, get_work_uri(model_directory), settings, runtime)
    split = _split_clips(examples, settings)

    from causalchapter_jobs.training.ray_trainer import forward_events, run_on_worker, run_training

    initial_artifacts = [initial_captioner] if initial_captioner else []
    metadata = build_training_metadata(
        settings, recipe, initial_artifacts, clips=len(split.train), **asdict(recipe.staging)
    )
    example_keys = [(example.video_id, asdict(example.annotation)) for example in split.train]
    with forward_events(runtime, on_event) as send_event:
        history = run_training(recipe, split, example_keys, settings, model_directory, metadata, runtime, send_event)
    comparison = {}
    if split.held_out:
        on_event("Scoring the new model on the held-out clips")
        engine_config = EngineConfig(dtype=settings.dtype, quantization=settings.quantization)
        comparison["new"] = run_on_worker(runtime, _score_captioner, split.held_out, model_directory.uri, engine_config)
    return TrainingResult.from_split(split, comparison, "clip", history)


def _load_examples(
    dataset: ClipDataset, cache_uri: str, settings: TrainSettings, runtime: Runtime
) -> list[ClipExample]:
    stages = wire_clip_features(dataset.archive.filesystem.uri, cache_uri)
    tasks = create_default_tasks(dataset.archive.scope, dataset.archive.lectures)
    rows = list(RayExecutor(runtime).run_stages(stages, tasks, settings.time_limit))
    raise_if_errors([row.report.error for row in rows if row.report.error])
    return sorted((create_clip_example(row, dataset) for row in rows), key=lambda example: example.video_id)


def create_clip_example(row: Row[TranscribedLecture], dataset: ClipDataset) -> ClipExample:
    frames = row.data.visuals.features
    assert frames
    video_id = row.report.video_id
    return ClipExample(video_id, Shot(frames, 0, row.data.transcript.duration_s), dataset.annotations[video_id])


def _split_clips(examples: list[ClipExample], settings: TrainSettings) -> DatasetSplit[ClipExample]:
    """Holds out the dataset's val split if it has one, and otherwise the fraction `settings.held_out`."""
    train_examples = [example for example in examples if example.annotation.split != "val"]
    val_examples = [example for example in examples if example.annotation.split == "val"]
    if not train_examples:
        raise InputError("every clip is in the val split")
    if val_examples:
        return DatasetSplit(train_examples, val_examples, "the set's own split")
    split = split_examples(examples, settings.held_out, settings.seed)
    return replace(split, split_by="folder" if split.split_by == "course" else "clip")


def _score_captioner(examples: list[ClipExample], model_uri: str, engine_config: EngineConfig) -> CaptionEvaluation:
    from causalchapter.captioning.captioner import Captioner

    captioner = Captioner.load(model_uri, engine_config)
    captions = captioner([example.shot for example in examples])
    predicted_captions = {example.video_id: caption for example, caption in zip(examples, captions, strict=True)}
    reference_captions = {example.video_id: example.annotation.captions for example in examples}
    return score_captions(predicted_captions, reference_captions, 0)
