"""Scores an OUTPUT against reference chapters or captions, and compares it with another OUTPUT."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from causalchapter.captioning.datasets import load_clip_dataset
from causalchapter.errors import InputError
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.ingest.labels.reader import LectureLabels, read_all_labels
from causalchapter.ingest.subtitle_loading import group_subtitle_files, load_cues
from causalchapter.metrics.captions import CaptionEvaluation, score_captions
from causalchapter.metrics.comparison import compare_scores
from causalchapter.metrics.evaluation import Evaluation, score_boundaries
from causalchapter.metrics.id_matching import find_id_mapping
from causalchapter.metrics.pairs import EvaluationPair
from causalchapter.metrics.timeline_svg import render_timelines
from causalchapter.metrics.titles import ItemScorer, score_titles
from causalchapter.records.chapter import Chapter
from causalchapter.records.lecture_files import LectureFiles
from causalchapter.settings import EvaluateSettings
from causalchapter.store.filesystem import ReadableFileSystem
from causalchapter.store.hub import require_model
from causalchapter.store.locations import open_filesystem, open_parent
from causalchapter.store.output import OutputStore
from causalchapter_jobs.cluster.runtime import Location, Runtime
from causalchapter_jobs.config import validate_settings

DEFAULT_TIMELINE_NAME = "_evaluation/chapters.svg"


@dataclass(frozen=True)
class Predictions:
    output_uri: str
    #: By reference id. It omits the lectures outside the directory that OUTPUT was made from.
    output_ids: dict[str, str]
    #: By reference id, for the lectures that OUTPUT has.
    chapters: dict[str, list[Chapter]]

    @classmethod
    def from_store(cls, store: OutputStore, reference_uri: str, reference_ids: Collection[str]) -> Self:
        results = {result.report.video_id: result for result in store.read_results()}
        sources_by_id = {video_id: result.report.source or "" for video_id, result in results.items()}
        mapping = find_id_mapping(reference_uri, set(reference_ids), sources_by_id)
        output_ids = {key: output_id for key in reference_ids if (output_id := mapping.convert_id(key))}
        chapters = {key: results[value].predicted_chapters for key, value in output_ids.items() if value in results}
        return cls(store.filesystem.uri, output_ids, chapters)

    def select_predicted_ids(self, labelled_ids: Collection[str]) -> list[str]:
        """Raises InputError if there are none, because every score would be zero."""
        if predicted_ids := [video_id for video_id in labelled_ids if self.chapters.get(video_id)]:
            return predicted_ids
        raise InputError(
            f"{self.output_uri} has no result for any video that is to be scored, such as {min(labelled_ids)}; "
            "`causalchapter status --chapters` lists its ids"
        )


def evaluate(output: Location, references: Location, **overrides: object) -> Evaluation | CaptionEvaluation:
    """Score every video that `references` has labels for. The keywords are EvaluateSettings."""
    settings = validate_settings(EvaluateSettings, overrides)
    with Runtime():
        store = OutputStore.open_existing(open_filesystem(output))
        other_store = None
        if settings.compare:
            other_store = OutputStore.open_existing(open_filesystem(settings.compare))
            if other_store.job != store.job:
                raise InputError(f"--compare {settings.compare} is an output of `{other_store.job}`, not `{store.job}`")
        if store.job == "caption":
            return _evaluate_captions(store, other_store, references, settings)
        return _evaluate_chapters(store, other_store, references, settings)


def _evaluate_chapters(
    store: OutputStore, other_store: OutputStore | None, references: Location, settings: EvaluateSettings
) -> Evaluation:
    archive = scan_archive(references)
    lectures = {lecture.video_id: lecture for lecture in archive.lectures}
    predictions = Predictions.from_store(store, archive.filesystem.uri, lectures)
    skipped: dict[str, str | None] = {}
    lectures_in_scope = [lectures[video_id] for video_id in predictions.output_ids]
    labels = read_all_labels(archive.filesystem, lectures_in_scope, settings.skip_unlabelled, skipped.__setitem__)
    predicted_ids = predictions.select_predicted_ids(labels)
    unit_ends = {video_id: _read_unit_ends(archive.filesystem, lectures[video_id]) for video_id in labels}
    judge = _load_judge(settings.judge) if settings.judge else None

    def score_predictions(source: Predictions, video_ids: Collection[str]) -> Evaluation:
        pairs = [
            _create_pair(source.output_ids[key], source.chapters.get(key, []), labels[key], unit_ends[key])
            for key in video_ids
        ]
        evaluation = score_boundaries(pairs, settings.seed)
        return replace(evaluation, scores=evaluation.scores | score_titles(pairs, settings.seed, judge=judge))

    evaluation = score_predictions(predictions, labels)
    comparison = None
    if other_store:
        other_predictions = Predictions.from_store(other_store, archive.filesystem.uri, lectures)
        common_ids = other_predictions.select_predicted_ids(predicted_ids)
        common = evaluation if len(common_ids) == len(labels) else score_predictions(predictions, common_ids)
        other = score_predictions(other_predictions, common_ids)
        comparison = compare_scores(common.scores, other.scores, other_predictions.output_uri)

    timeline_uri = open_filesystem(settings.picture or f"{store.filesystem.uri}/{DEFAULT_TIMELINE_NAME}").uri
    timeline_directory, timeline_name = open_parent(timeline_uri)
    timeline_directory.write(timeline_name, render_timelines(evaluation.pairs))
    return replace(evaluation, timeline_uri=timeline_uri, skipped=skipped, comparison=comparison)


def _load_judge(model_name: str) -> ItemScorer:
    require_model(model_name)
    from causalchapter.metrics.judge import TitleJudge

    return TitleJudge(model_name)


def _evaluate_captions(
    store: OutputStore, other_store: OutputStore | None, references: Location, settings: EvaluateSettings
) -> CaptionEvaluation:
    dataset = load_clip_dataset(os.fspath(references), settings.split)
    annotations = dataset.select_captioned(settings.skip_unlabelled).annotations
    splits = {annotation.split for annotation in annotations.values()}
    if len(splits) > 1:
        split_names = ", ".join(sorted(filter(None, splits)))
        raise InputError(f"{references} holds several splits ({split_names}); choose one with --split")

    def score_predictions(source: Predictions, video_ids: Collection[str]) -> CaptionEvaluation:
        predicted_captions = {
            video_id: " ".join(chapter.caption or "" for chapter in chapters)
            for video_id, chapters in source.chapters.items()
        }
        reference_captions = {video_id: annotations[video_id].captions for video_id in video_ids}
        return score_captions(predicted_captions, reference_captions, settings.seed)

    predictions = Predictions.from_store(store, dataset.archive.filesystem.uri, annotations)
    predicted_ids = predictions.select_predicted_ids(annotations)
    evaluation = score_predictions(predictions, predictions.output_ids)
    if not other_store:
        return evaluation
    other_predictions = Predictions.from_store(other_store, dataset.archive.filesystem.uri, annotations)
    common_ids = other_predictions.select_predicted_ids(predicted_ids)
    common, other = (score_predictions(source, common_ids) for source in (predictions, other_predictions))
    return replace(evaluation, comparison=compare_scores(common.scores, other.scores, other_predictions.output_uri))


def _read_unit_ends(filesystem: ReadableFileSystem, lecture: LectureFiles) -> list[float] | None:
    if subtitle_groups := group_subtitle_files(lecture, None):
        with suppress(InputError):  # The prediction did not use unreadable subtitles either.
            return sorted(cue.end_s for cue in load_cues(filesystem, subtitle_groups[0][0])) or None
    return None


def _create_pair(
    video_id: str, predicted_chapters: list[Chapter], labels: LectureLabels, unit_ends: list[float] | None
) -> EvaluationPair:
    if predicted_chapters:
        duration_s = predicted_chapters[-1].end_s
    else:  # The duration then affects no score, and only has to include every label.
        duration_s = max([labels.markers[-1].start_s + 1, *(unit_ends or [])])
    return EvaluationPair(video_id, predicted_chapters, labels.to_chapters(duration_s), unit_ends)
