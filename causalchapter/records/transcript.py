"""Timed text, from the paper's semantic unit (section 3.2) up to a lecture's transcript."""

from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import pairwise


@dataclass(frozen=True, slots=True)
class Unit:
    """A span of speech with known times. In a finished transcript, one sentence."""

    start_s: float
    end_s: float
    text: str
    #: The previous speaker's label is repeated here, which subtitlers do after a cut in the recording.
    resumed: bool = False
    #: The segmenter's probability that a chapter starts with this sentence.
    boundary_score: float = 0.0


@dataclass(frozen=True)
class Track:
    """Subtitles in one language."""

    #: The name of the file that holds the track.
    name: str
    units: list[Unit]
    language: str
    #: The end of the last cue, even if that cue is not speech.
    end_s: float


@dataclass(frozen=True)
class Speech:
    """The output of speech recognition."""

    units: list[Unit]
    language: str | None


@dataclass(frozen=True)
class Transcript:
    """The sentences that the models read: subtitles, recognized speech, or both."""

    units: list[Unit]
    duration_s: float
    language: str | None = None
    #: The value of the `transcript_source` column.
    source: str | None = None
    subtitle_filename: str | None = None
    warnings: list[str] = field(default_factory=list)


def get_chapter_slices(units: list[Unit], starts: list[float]) -> list[slice]:
    """The units of each chapter. A unit that spans a boundary belongs to the chapter that holds its midpoint."""
    first_indices = [
        bisect_left(units, start, key=lambda unit: (unit.start_s + unit.end_s) / 2) for start in starts[1:]
    ]
    return [slice(first, last) for first, last in pairwise([0, *first_indices, len(units)])]
