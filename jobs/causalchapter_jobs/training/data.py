"""Loads `train`'s DATA as examples: from labelled lectures, or from an earlier OUTPUT."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from causalchapter.errors import InputError, raise_if_errors
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.ingest.glossary import read_glossary
from causalchapter.ingest.labels.reader import SkipCallback, read_all_labels
from causalchapter.records.chapter import EXISTING, pad_to_start
from causalchapter.records.examples import LectureExample
from causalchapter.records.report import DONE
from causalchapter.records.stages import Row, TranscribedLecture
from causalchapter.settings import IngestConfig, TrainSettings, extract_config
from causalchapter.store.cache import load_latest_frames
from causalchapter.store.inputs import create_default_tasks
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore, Result, is_output
from causalchapter.store.retry import call_with_retry
from causalchapter.text.language import get_primary_subtag
from causalchapter_actors.read import ReadStage
from causalchapter_jobs.cluster.runtime import Location, Runtime
from causalchapter_jobs.config import get_hardware_defaults
from causalchapter_jobs.pipeline import wire_lecture_features
from causalchapter_jobs.ray_executor import RayExecutor


class EarlierOutput:
    """Its chapters are model-labelled, except those that people edited or approved, or that `--keep-existing` kept."""

    def __init__(self, store: OutputStore, settings: TrainSettings) -> None:
        self._store = store
        self._settings = settings

    def load_examples(self, cache_uri: str, runtime: Runtime) -> list[LectureExample]:
        results = [result for result in self._store.read_results() if self._is_usable(result)]
        examples = [example for example in map(self._load_example, results) if len(example.units) > 1]
        if not examples:
            kind = "reviewed lecture" if self._settings.reviewed else "lecture"
            raise InputError(f"{self._store.filesystem.uri} has no {kind} to learn from")
        return examples

    def _is_usable(self, result: Result) -> bool:
        unusable_states = ("outdated", "new") if self._settings.reviewed else ("outdated",)
        return result.report.status == DONE and result.edit.state not in unusable_states

    def _load_example(self, result: Result) -> LectureExample:
        report = result.report
        predicted = result.predicted_chapters
        # A key phrase is the fallback when titling fails, and no target to learn.
        targets = [
            replace(chapter, title=None) if chapter.title_source == "key_phrase" else chapter for chapter in predicted
        ]
        has_frames = self._settings.modalities != "text"
        return LectureExample(
            report.video_id,
            self._store.read_transcript(report.video_id),
            result.edit.apply_to_chapters(targets),
            language=get_primary_subtag(report.parsed_settings.get("language")) or report.language,
            frames=load_latest_frames(self._store.filesystem, report) if has_frames else None,
            is_model_labeled=not result.edit.chapters
            and any(chapter.title_source != EXISTING for chapter in predicted),
        )


class LabeledArchive:
    """The constructor validates the labels, before any cluster is needed."""

    def __init__(self, data: Location, settings: TrainSettings, on_skip: SkipCallback | None = None) -> None:
        self._settings = settings
        self._archive = scan_archive(data)
        self._labels = read_all_labels(
            self._archive.filesystem, self._archive.lectures, settings.skip_unlabelled, on_skip
        )
        self._lectures = [files for files in self._archive.lectures if files.video_id in self._labels]
        orphans = [
            self._labels[files.video_id] for files in self._lectures if not (files.is_lecture or files.subtitles)
        ]
        raise_if_errors([f"{labels.source_name}: has no captions or recording beside it" for labels in orphans])

    def load_examples(self, cache_uri: str, runtime: Runtime) -> list[LectureExample]:
        examples = []
        errors = []
        for row in self._read_lectures(cache_uri, runtime):
            try:
                examples.append(self._create_example(row))
            except InputError as error:
                errors.append(str(error))
        raise_if_errors(errors)
        # A lecture of one sentence has no gap to learn from.
        return sorted((example for example in examples if len(example.units) > 1), key=lambda example: example.video_id)

    def _read_lectures(self, cache_uri: str, runtime: Runtime) -> Iterable[Row[Any]]:
        source_uri = self._archive.filesystem.uri
        tasks = create_default_tasks(self._archive.scope, self._lectures)
        if self._settings.glossary:
            glossary = read_glossary(self._settings.glossary)
            tasks = [replace(task, glossary=glossary) for task in tasks]
        config = extract_config(self._settings, IngestConfig)
        if not any(files.media for files in self._lectures):  # Parsing subtitles is faster than starting an actor.
            return call_with_retry(ReadStage(source_uri, cache_uri, config), [Row.from_task(task) for task in tasks])
        executor = RayExecutor(runtime)
        config = replace(
            config,
            speech_model=config.speech_model or get_hardware_defaults(executor.get_gpu_bytes())["speech_model"],
            frames="none" if self._settings.modalities == "text" else config.frames,
        )
        return executor.run_stages(
            wire_lecture_features(source_uri, cache_uri, config), tasks, self._settings.time_limit
        )

    def _create_example(self, row: Row[TranscribedLecture | None]) -> LectureExample:
        video_id = row.report.video_id
        if row.data is None:
            raise InputError(row.report.error or f"{video_id}: has no captions or recording")
        transcript = row.data.transcript
        chapters = pad_to_start(self._labels[video_id].to_chapters(transcript.duration_s))
        return LectureExample(video_id, transcript.units, chapters, transcript.language, row.data.visuals.features)


def open_training_data(
    data: Location, settings: TrainSettings, on_skip: SkipCallback | None = None
) -> LabeledArchive | EarlierOutput:
    filesystem = open_filesystem(data)
    if is_output(filesystem):
        return EarlierOutput(OutputStore.open_for_job(filesystem, "chapter"), settings)
    return LabeledArchive(data, settings, on_skip)
