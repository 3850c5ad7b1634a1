"""The captioning job: clips, or the chapters of an earlier run, in; a caption for each out."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from causalchapter.captioning.config import open_captioner
from causalchapter.captioning.datasets import load_clip_dataset
from causalchapter.errors import InputError
from causalchapter.records.lecture_files import LectureFiles
from causalchapter.records.report import Report
from causalchapter.records.stages import LectureTask
from causalchapter.search.index import IndexProgressCallback
from causalchapter.settings import CaptionSettings, EngineConfig, extract_config
from causalchapter.store.cache import get_cache_key
from causalchapter.store.catalog import Catalog
from causalchapter.store.hashing import hash_values
from causalchapter.store.header import OutputHeader
from causalchapter.store.hub import require_model
from causalchapter.store.identity import FileHashes, LectureIdentity
from causalchapter.store.inputs import InputLecture, InputScope, identify_inputs
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore, Result, is_output
from causalchapter.store.policy import CaptionPolicy
from causalchapter_actors.caption import CaptionStage, ReadChaptersStage
from causalchapter_actors.commit import CommitStage
from causalchapter_actors.stage import StageFactory
from causalchapter_jobs.cluster.runtime import Location, Runtime
from causalchapter_jobs.config import validate_settings
from causalchapter_jobs.pipeline import wire_clip_features
from causalchapter_jobs.ray_executor import RayExecutor
from causalchapter_jobs.run import Executor, Job, Run, RunProgressCallback, run_job
from causalchapter_jobs.run_recorder import record_invalid_settings, record_run

#: The columns of an earlier run's row that describe the lecture itself.
COPIED_COLUMNS = ("duration_s", "language", "course", "platform_id", "transcript_source")


def caption(
    source: Location,
    output: Location,
    *,
    progress: RunProgressCallback | None = None,
    index_progress: IndexProgressCallback | None = None,
    **given: Any,
) -> Run:
    """Caption each clip in `source`, or each chapter if it is an OUTPUT. The keywords are CaptionSettings."""
    with record_invalid_settings("caption", source, output, given):
        settings = validate_settings(CaptionSettings, given)
    with Runtime(settings.address, settings.gpus) as runtime:
        return run_caption_job(source, output, settings, RayExecutor(runtime), progress, index_progress)


def run_caption_job(
    source: Location,
    output: Location,
    settings: CaptionSettings,
    executor: Executor,
    progress: RunProgressCallback | None = None,
    index_progress: IndexProgressCallback | None = None,
) -> Run:
    with record_run("caption", source, output) as recorder:
        job = CaptionJob(source, output, settings)
        recorder.claim_output()
        job.catalog.refresh()  # Another job may have written to OUTPUT until now.
        return run_job(job, executor, recorder, progress, index_progress)


class CaptionJob(Job):
    config: CaptionSettings

    def __init__(self, source: Location, output: Location, settings: CaptionSettings) -> None:
        self.config = settings
        self.captioner = open_captioner(settings.model)
        self.artifacts = [self.captioner]
        self.store = OutputStore.open_for_job(open_filesystem(output), "caption")
        self.catalog = Catalog(self.store)
        self.policy = CaptionPolicy(self.captioner.identity, self.captioner.config.llm, settings.recompute)
        self.header = OutputHeader("caption")
        self._results: list[Result] = []
        self._clips: list[LectureFiles] = []

        filesystem = open_filesystem(source)
        if is_output(filesystem):
            self._results = OutputStore.open_for_job(filesystem, "chapter").read_results()
            self.scope = InputScope(filesystem, complete_prefix="")
            if not self._results:
                raise InputError(f"{filesystem.uri} holds no chapters")
        else:
            archive = load_clip_dataset(os.fspath(source), settings.split).archive
            self._clips = archive.lectures
            self.scope = archive.scope

    def identify_inputs(self, known_hashes: FileHashes) -> list[InputLecture]:
        if self._results:
            return [_identify_chapters(result, self.scope.filesystem.uri) for result in self._results]
        return identify_inputs(self.scope, self._clips, known_hashes)

    def check_models(self, tasks: list[LectureTask], get_gpu_bytes: Callable[[], int]) -> None:
        require_model(self.captioner.config.llm)

    def wire_pipeline(self, tasks: list[LectureTask]) -> list[StageFactory]:
        source_uri = self.scope.filesystem.uri
        output_uri = self.store.filesystem.uri
        stages = (
            [partial(ReadChaptersStage, source_uri)] if self._results else wire_clip_features(source_uri, output_uri)
        )
        return [
            *stages,
            partial(CaptionStage, self.captioner.uri, extract_config(self.config, EngineConfig)),
            partial(CommitStage, output_uri, self.header),
        ]


def _identify_chapters(result: Result, source_uri: str) -> InputLecture:
    """The content is the chaptered lecture's. New chapters or a new edit make its captions stale."""
    identity = LectureIdentity(
        get_cache_key(result.report), hash_values([result.report.fingerprint, result.edit.revision])
    )
    report = Report(
        result.report.video_id, source=source_uri, content_id=identity.content_id, input_hash=identity.files_hash
    )
    report = replace(report, **{name: getattr(result.report, name) for name in COPIED_COLUMNS})
    return InputLecture(LectureFiles(report.video_id), identity, report)
