"""Checks an outline against the segmenter. A weak LLM cuts at random, and a good one where the scores are high."""

import math

import numpy as np

from causalchapter.outline.chapter_count import ExpectedCount
from causalchapter.outline.windows import Line
from causalchapter.segmenter.decoding import compute_shortness

#: The mean percentile of the chosen lines must exceed that of random ones by this many standard errors...
MIN_Z_SCORE = 2.0
#: ...or by this many in a short video, where the segmenter agrees little even with the authors' own chapters.
MIN_SHORT_VIDEO_Z_SCORE = 0.5
#: With very few boundaries, that would demand more than this percentile.
MAX_PERCENTILE = 0.85
#: The number of chapters may differ from the expected one by this factor.
MAX_COUNT_RATIO = 2.5


def compute_mean_percentile(boundaries: list[float], lines: list[Line]) -> float:
    """Of the scores of the lines that start at `boundaries`, among those of all lines. Chance gives 0.5."""
    all_scores = np.array([line.boundary_score for line in lines])
    scores = all_scores[np.searchsorted([line.start_s for line in lines], boundaries), None]
    return float(np.mean((all_scores < scores) + 0.5 * (all_scores == scores)))


def find_rejection_reason(
    boundaries: list[float], lines: list[Line], duration_s: float, expected_count: ExpectedCount, predicted_count: int
) -> str | None:
    """`boundaries` are the starts of all chapters but the first. `predicted_count` is the segmenter's."""
    count = len(boundaries) + 1
    # A single chapter has no boundary to check, so it is accepted only where nothing suggests more.
    if count < max(expected_count.lecture / MAX_COUNT_RATIO, min(2, max(expected_count.lecture, predicted_count))):
        return f"it has too few chapters ({count})"
    if count > expected_count.tutorial * MAX_COUNT_RATIO + 1:
        return f"it has too many chapters ({count})"
    if not boundaries:
        return None
    z_score = MIN_Z_SCORE + compute_shortness(duration_s) * (MIN_SHORT_VIDEO_Z_SCORE - MIN_Z_SCORE)
    standard_error = math.sqrt(1 / 12 / len(boundaries))  # Of the mean of uniform variables.
    required_percentile = min(0.5 + z_score * standard_error, MAX_PERCENTILE)
    if compute_mean_percentile(boundaries, lines) < required_percentile:
        return "its chapters do not start where the topic seems to change"
    return None
