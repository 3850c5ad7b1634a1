"""What is extracted from a recording. Frames and audio clips travel between stages in chunks of bounded size."""

from dataclasses import dataclass, field

from causalchapter.records.chapter import ChapterMarker
from causalchapter.records.transcript import Track

SAMPLE_RATE = 16000

#: A start and an end, in seconds on the player's timeline.
type Interval = tuple[float, float]


@dataclass(frozen=True)
class Frame:
    time_s: float
    #: It replaced a static image, as a new slide does and footage does not.
    is_slide: bool
    jpeg: bytes


@dataclass(frozen=True)
class AudioClip:
    """At most 30 s of speech, without the long silences."""

    #: The start and end of each span of speech, on the player's timeline.
    spans: list[list[float]]
    #: Mono, 16-bit, at SAMPLE_RATE.
    pcm: bytes


@dataclass(frozen=True)
class MediaProbe:
    """The result of one pass over a recording's packets."""

    duration_s: float
    #: The index, in `LectureFiles.recordings`, of the file that has audio.
    sound: int | None
    #: The embedded subtitles and chapters.
    tracks: list[Track]
    chapters: list[ChapterMarker]
    #: Seeking is inaccurate in the file that has audio.
    has_clock_restart: bool = False
    #: Where the audio was scanned because the subtitles may be hallucinated, and where it had no speech.
    scanned_intervals: list[Interval] = field(default_factory=list)
    speechless_intervals: list[Interval] = field(default_factory=list)
