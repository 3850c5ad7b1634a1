"""Wires the stages into pipelines, and runs one as a Ray Data stream. `cluster/pool_sizing.py` sizes the pools."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from causalchapter import errors
from causalchapter.model_selection import ModelSelection
from causalchapter.records.stages import LectureTask, Row
from causalchapter.settings import ChapterSettings, EngineConfig, IngestConfig, TitlingConfig, extract_config
from causalchapter.store.header import OutputHeader
from causalchapter_actors.caption import ReadClipStage
from causalchapter_actors.commit import CommitStage
from causalchapter_actors.encode import EncodeFramesStage, EncodeStage
from causalchapter_actors.isolation.supervisor import Supervisor
from causalchapter_actors.read import ReadStage
from causalchapter_actors.segment import SegmentStage
from causalchapter_actors.stage import StageFactory, decode_rows, encode_rows
from causalchapter_actors.title import LocalTitleStage, ServerTitleStage
from causalchapter_actors.transcribe import TranscribeStage
from causalchapter_jobs.cluster.pool_sizing import ActorPool, split_into_blocks


def wire_chapter_pipeline(
    tasks: list[LectureTask],
    source_uri: str,
    output_uri: str,
    settings: ChapterSettings,
    models: ModelSelection,
    header: OutputHeader,
) -> list[StageFactory]:
    """The main job. `records/stages.py` has the record that each stage returns."""
    ingest_config = extract_config(settings, IngestConfig)
    stages: list[StageFactory] = [partial(ReadStage, source_uri, output_uri, ingest_config)]
    if all(task.stored_report for task in tasks):  # Adding slides needs none of the other models.
        return [*stages, partial(CommitStage, output_uri, header)]
    if any(task.files.media for task in tasks):
        stages.append(partial(TranscribeStage, source_uri, output_uri, ingest_config))
    stages.append(partial(EncodeStage, output_uri, ingest_config, models.segmenter.uri))
    stages.append(partial(SegmentStage, output_uri, ingest_config, models.segmenter.uri))
    titling_config = extract_config(settings, TitlingConfig)
    if settings.titles and settings.llm_url:
        stages.append(partial(ServerTitleStage, titling_config, settings.llm_concurrency, output_uri))
    elif settings.titles:
        engine_config = extract_config(settings, EngineConfig)
        generator_uri = models.generator.uri if models.generator else None
        stages.append(partial(LocalTitleStage, titling_config, engine_config, generator_uri))
    stages.append(partial(CommitStage, output_uri, header))
    return stages


def wire_lecture_features(source_uri: str, cache_uri: str, config: IngestConfig) -> list[StageFactory]:
    """Transcripts and frame embeddings, for training."""
    config = replace(config, slide_text=False)
    stages: list[StageFactory] = [
        partial(stage, source_uri, cache_uri, config) for stage in (ReadStage, TranscribeStage)
    ]
    if config.frames != "none":
        stages.append(partial(EncodeFramesStage, cache_uri, config))
    return stages


def wire_clip_features(source_uri: str, cache_uri: str) -> list[StageFactory]:
    """Frame embeddings of clips, for captioning and for training a captioner."""
    config = IngestConfig()
    return [partial(ReadClipStage, source_uri, cache_uri, config), partial(EncodeFramesStage, cache_uri, config)]


def run_on_ray(tasks: list[LectureTask], pools: list[ActorPool], time_limit_s: float) -> Iterator[Row[Any]]:
    """Yields each row as soon as it has passed the last stage."""
    import ray.data

    blocks = [encode_rows([Row.from_task(task) for task in block]) for block in split_into_blocks(tasks)]
    dataset = ray.data.from_blocks(blocks)
    # A long lecture, a model download or a wait for spot capacity outlasts Ray's default. Supervisor times each video.
    dataset.context.execution_no_progress_timeout_s = -1
    for pool in pools:
        stage_class: Any = pool.create_stage.func
        if stage_class is CommitStage:
            actor_class: type = CommitActor
            actor_arguments: tuple[Any, ...] = (pool.create_stage,)
        else:
            actor_class = type(stage_class.__name__, (Supervisor,), {})  # Ray's logs and dashboard show this name.
            actor_arguments = (pool.create_stage, time_limit_s, pool.uses_cpu_lock)
        dataset = dataset.map_batches(
            actor_class,
            fn_constructor_args=actor_arguments,
            batch_size=pool.batch_size,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(
                min_size=pool.min_size, max_size=pool.max_size, max_tasks_in_flight_per_actor=2
            ),
            **pool.resources,
        )
    try:
        for table in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            yield from decode_rows(table)
    except ray.exceptions.RayError as error:
        raise convert_ray_error(error) from error


class CommitActor:
    """The commit stage runs no decoder and no model, so it needs no supervisor."""

    def __init__(self, create_stage: StageFactory) -> None:
        self._stage = create_stage()

    def __call__(self, table: pa.Table) -> pa.Table:
        return encode_rows(self._stage(decode_rows(table)))


def convert_ray_error(error: Exception) -> errors.InputError | errors.StoreError:
    """Ray reports a worker's exception as text, within its own tracebacks."""
    logging.getLogger("ray").error("the job stopped", exc_info=error)
    text = str(error).strip()
    own_errors = re.findall(rf"^{re.escape(errors.__name__)}\.(\w+): (.*)", text, re.MULTILINE)
    type_name, message = own_errors[-1] if own_errors else ("InputError", text.splitlines()[-1])
    error_type = errors.StoreError if issubclass(getattr(errors, type_name), errors.StoreError) else errors.InputError
    return error_type(f"the job stopped: {message}")
