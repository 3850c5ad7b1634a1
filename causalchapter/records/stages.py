"""The immutable records that the pipeline's stages pass on, in the order in which a lecture goes through them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from causalchapter.records.chapter import Chapter
from causalchapter.records.frame_features import FrameFeatures
from causalchapter.records.lecture_files import LectureFiles
from causalchapter.records.media import MediaProbe
from causalchapter.records.report import FAILED, Report
from causalchapter.records.segmentation import Segmentation
from causalchapter.records.slide import Slide
from causalchapter.records.transcript import Track, Transcript
from causalchapter.settings import SegmentationConfig


@dataclass(frozen=True)
class LectureTask:
    """What the plan decided for one lecture."""

    #: The columns that are known before any file is parsed.
    report: Report
    files: LectureFiles
    #: The language to select among several subtitle tracks, if nothing else decides.
    subtitle_language: str | None = None
    #: What to keep of the lecture's labels: "all", "times", or "" for nothing.
    keep: str = ""
    granularity: SegmentationConfig = field(default_factory=SegmentationConfig)
    #: A hash of the inputs and settings that boundaries depend on. It names their cache entry.
    segmentation_key: str = ""
    #: The stored chapters, if only the transcript has to be restored.
    stored_chapters: list[Chapter] = field(default_factory=list)
    #: The chapters of an edit that was made before the lecture had titles.
    edited_chapters: list[Chapter] = field(default_factory=list)
    #: The terms of `--glossary`.
    glossary: tuple[str, ...] = ()
    #: The report of the stored result, if only its slides have to be added.
    stored_report: Report | None = None


@dataclass(frozen=True)
class Row[T]:
    """One lecture in the pipeline. `data` is the last stage's output, and is None in a failed or skipped row."""

    task: LectureTask
    report: Report
    data: T

    @staticmethod
    def from_task(task: LectureTask) -> "Row[None]":
        return Row(task, task.report, None)

    def with_data[U](self, data: U, **report_fields: Any) -> "Row[U]":
        return Row(self.task, replace(self.report, **report_fields), data)

    def with_warning(self, message: str | None) -> "Row[T]":
        return self.with_data(self.data, warning="; ".join(filter(None, [self.report.warning, message])) or None)

    def with_error(self, message: str) -> "Row[Any]":
        return self.with_data(None, status=FAILED, error=message)


@dataclass(frozen=True)
class Visuals:
    """A lecture's frames: embedded already, or waiting in the cache. A row never holds pixels."""

    features: FrameFeatures | None = None
    chunk_names: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class UntranscribedLecture:
    """The read stage's output if speech must be recognized: all of it, or samples to validate the subtitles."""

    probe: MediaProbe
    tracks: list[Track]
    visuals: Visuals
    #: The boundaries to use instead of predicting any.
    fixed_chapters: list[Chapter]
    warnings: list[str]
    slides: list[Slide] | None = None
    #: The audio waits in the cache: clips at `sample_times`, or all of the speech if that is None.
    audio_chunk_names: list[str] = field(default_factory=list)
    sample_times: list[float] | None = None


@dataclass(frozen=True)
class TranscribedLecture:
    transcript: Transcript
    visuals: Visuals = field(default_factory=Visuals)
    #: The boundaries to use instead of predicting any.
    fixed_chapters: list[Chapter] = field(default_factory=list)
    slides: list[Slide] | None = None


@dataclass(frozen=True)
class EncodedLecture:
    transcript: Transcript
    frames: FrameFeatures | None
    fixed_chapters: list[Chapter]
    #: [units, D]. None if the transcript is empty, or if the cache has the segmentation.
    unit_vectors: np.ndarray | None = None
    cached_segmentation: Segmentation | None = None
    slides: list[Slide] | None = None


@dataclass(frozen=True)
class SegmentedLecture:
    """The output of the segment stage, and, with titles or captions in its chapters, of the LLM stage."""

    transcript: Transcript
    chapters: list[Chapter]
    frames: FrameFeatures | None = None
    #: None if the segmenter had no speech to read.
    segmentation: Segmentation | None = None
    #: The boundaries come from the lecture's labels or from a stored result, so no outline may replace them.
    has_fixed_boundaries: bool = False
    #: `LectureTask.edited_chapters`, with titles.
    edited_chapters: list[Chapter] = field(default_factory=list)
    #: None if no slides were read.
    slides: list[Slide] | None = None
