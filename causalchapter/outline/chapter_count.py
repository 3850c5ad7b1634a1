"""Estimates how many chapters a recording has, which an LLM is told and its outline is held to."""

from dataclasses import dataclass
from typing import Self

from causalchapter.segmenter.decoding import compute_shortness
from causalchapter.settings import SegmentationConfig

#: In a long recording, the segmenter finds more chapters than authors do, and an LLM exceeds the count that it is told.
PREDICTED_COUNT_FACTOR = 0.75
#: In a short one, the duration and the genre predict the count better. These are the seconds for each boundary.
LECTURE_INTERVAL_S = 500
TUTORIAL_INTERVAL_S = 110
MAX_TUTORIAL_COUNT = 11


@dataclass(frozen=True)
class ExpectedCount:
    """By genre, which only the LLM can tell. The counts are equal in a long recording, or at a fixed rate."""

    lecture: int
    tutorial: int
    is_exact: bool = False

    @classmethod
    def estimate(cls, predicted_count: int, duration_s: float, granularity: SegmentationConfig) -> Self:
        if granularity.chapters_per_hour:
            return cls(predicted_count, predicted_count, is_exact=True)
        shortness = compute_shortness(duration_s)

        def compute_count(interval_s: float) -> int:
            short_count = min(MAX_TUTORIAL_COUNT, 1 + duration_s / max(interval_s, 2 * granularity.min_length))
            return max(1, round(shortness * short_count + (1 - shortness) * PREDICTED_COUNT_FACTOR * predicted_count))

        return cls(compute_count(LECTURE_INTERVAL_S), compute_count(TUTORIAL_INTERVAL_S))

    def scale(self, fraction: float) -> Self:
        """For a window that holds `fraction` of the recording, and so of its boundaries."""
        lecture, tutorial = (1 + round((count - 1) * fraction) for count in (self.lecture, self.tutorial))
        return type(self)(lecture, tutorial, self.is_exact)

    def describe(self) -> str:
        if self.is_exact:
            return f"Give it exactly {self.lecture} chapters."
        if self.tutorial <= self.lecture + 1:
            return (
                f"It probably has about {self.lecture} chapters in all. "
                "Follow its real structure, and never split one topic."
            )
        return (
            f"If it is a university lecture or a part of one, it probably has about {self.lecture} chapters in all: "
            f"never split one topic. If it is a tutorial or an explainer video, it has about {self.tutorial}, and each "
            "step is a chapter. Follow its real structure."
        )
