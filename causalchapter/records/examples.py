"""Labeled lectures and clips, for training and evaluation."""

from dataclasses import dataclass, field

from causalchapter.records.chapter import Chapter
from causalchapter.records.frame_features import FrameFeatures, Shot
from causalchapter.records.transcript import Unit, get_chapter_slices


@dataclass(frozen=True)
class LectureExample:
    video_id: str
    units: list[Unit]
    #: Contiguous, from 0 to the lecture's duration.
    chapters: list[Chapter]
    language: str | None = None
    frames: FrameFeatures | None = None
    #: A model wrote these chapters, and nobody approved them.
    is_model_labeled: bool = False

    @property
    def duration_s(self) -> float:
        return self.chapters[-1].end_s

    @property
    def boundaries(self) -> list[float]:
        return [chapter.start_s for chapter in self.chapters[1:]]

    def get_target_indices(self) -> list[int]:
        """Returns the indices of the chapters that can be title targets: those with a title and at least one unit."""
        spans = get_chapter_slices(self.units, [chapter.start_s for chapter in self.chapters])
        return [index for index, span in enumerate(spans) if self.chapters[index].title and span.stop > span.start]


@dataclass
class ClipAnnotation:
    """The human annotations of one clip."""

    captions: list[str] = field(default_factory=list)
    #: (cause, effect) pairs.
    causes: list[tuple[str, str]] = field(default_factory=list)
    #: "train", "val" or "test", if the dataset specifies it.
    split: str | None = None


@dataclass(frozen=True)
class ClipExample:
    video_id: str
    shot: Shot
    annotation: ClipAnnotation
