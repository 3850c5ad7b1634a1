"""Decoding of per-gap boundary probabilities into chapter starts."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from causalchapter.records.chapter import MIN_BREAK_S
from causalchapter.records.transcript import Unit
from causalchapter.segmenter.config import SegmenterConfig
from causalchapter.settings import SegmentationConfig

#: A peak's confidence is the sum of the probabilities within this distance of it.
PEAK_RADIUS_S = 30.0
#: Authors space their chapters out, so a peak near a likelier start is penalized. The penalty's radius is this
#: fraction of the video, up to MAX_PENALTY_RADIUS_S.
PENALTY_RADIUS_FRACTION = 0.06
MAX_PENALTY_RADIUS_S = 240.0
#: The threshold is the model's `short_threshold` up to SHORT_VIDEO_S, and its `threshold` from LONG_VIDEO_S.
SHORT_VIDEO_S = 22 * 60
LONG_VIDEO_S = 42 * 60
#: The maximum distance that a boundary moves to align with a slide change.
MAX_SNAP_S = 6.0


@dataclass(frozen=True, order=True)
class ChapterStart:
    time_s: float
    confidence: float


def compute_shortness(duration_s: float) -> float:
    """1 up to SHORT_VIDEO_S and 0 from LONG_VIDEO_S, with linear interpolation between them."""
    return float(np.interp(duration_s, [SHORT_VIDEO_S, LONG_VIDEO_S], [1, 0]))


def find_resumptions(units: Sequence[Unit]) -> list[int]:
    """The indices of the `units` that follow MIN_BREAK_S or more without speech. The first unit may be one."""
    previous_ends = accumulate((unit.end_s for unit in units), max, initial=0.0)
    pairs = enumerate(zip(units, previous_ends, strict=False))
    return [index for index, (unit, end_s) in pairs if unit.start_s - end_s >= MIN_BREAK_S]


def select_starts(
    times: np.ndarray,
    probabilities: np.ndarray,
    duration_s: float,
    settings: SegmentationConfig,
    config: SegmenterConfig,
) -> list[ChapterStart]:
    """Return a start at 0 s and the selected gaps, in time order. `times` must be ascending."""
    peaks = iterate_peaks(times, probabilities, duration_s, settings.min_length)
    if settings.chapters_per_hour:
        return select_peaks(peaks, duration_s, -math.inf, round(settings.chapters_per_hour * duration_s / 3600) - 1)
    return select_peaks(peaks, duration_s, interpolate_threshold(duration_s, config.short_threshold, config.threshold))


def interpolate_threshold(duration_s: float, short_threshold: float, long_threshold: float) -> float:
    return long_threshold + compute_shortness(duration_s) * (short_threshold - long_threshold)


def select_peaks(
    peaks: Iterable[ChapterStart], duration_s: float, threshold: float, max_count: float = math.inf
) -> list[ChapterStart]:
    """Return a start at 0 s and at most `max_count` of `peaks`, which are in descending order of score."""
    penalty_radius_s = min(MAX_PENALTY_RADIUS_S, PENALTY_RADIUS_FRACTION * duration_s)
    boundaries: list[ChapterStart] = []
    for peak in peaks:
        if len(boundaries) >= max_count or peak.confidence < threshold / 2:
            break
        distance_s = min((abs(peak.time_s - boundary.time_s) for boundary in boundaries), default=penalty_radius_s)
        if peak.confidence * min(1, distance_s / penalty_radius_s) >= threshold:
            boundaries.append(peak)
    return sorted([ChapterStart(0.0, 1.0), *boundaries])


def iterate_peaks(
    times: np.ndarray, probabilities: np.ndarray, duration_s: float, min_length: float
) -> Iterator[ChapterStart]:
    """Non-maximum suppression: yield peaks by descending score, and zero the probabilities within PEAK_RADIUS_S.

    A peak that would make a chapter shorter than `min_length` is skipped.
    """
    remaining = probabilities.astype(float)
    window_starts = times.searchsorted(times - PEAK_RADIUS_S, "left")
    window_stops = times.searchsorted(times + PEAK_RADIUS_S, "right")

    def compute_score(index: int) -> float:
        """The kernel is triangular, so that a peak scores higher than the gaps adjacent to it."""
        window = slice(window_starts[index], window_stops[index])
        return remaining[window] @ (1 - np.abs(times[window] - times[index]) / (1.2 * PEAK_RADIUS_S))

    cut_times = [0.0, duration_s]
    scores = np.array([compute_score(index) for index in range(len(times))])
    is_unvisited = np.ones(len(times), bool)
    while is_unvisited.any():
        peak_index = int(np.where(is_unvisited, scores, -1).argmax())
        is_unvisited[peak_index] = False
        peak_time = times[peak_index]
        window = slice(window_starts[peak_index], window_stops[peak_index])
        if min(abs(peak_time - cut_time) for cut_time in cut_times) >= min_length:
            cut_times.append(peak_time)
            yield ChapterStart(float(peak_time), min(1.0, float(remaining[window].sum())))
        remaining[window] = 0
        for index in range(window_starts[window.start], window_stops[window.stop - 1]):
            scores[index] = compute_score(index)


def snap_to_slides(starts: list[ChapterStart], slide_times: np.ndarray, min_length: float) -> list[ChapterStart]:
    """Move each boundary back to a slide change within MAX_SNAP_S, unless a chapter would fall below `min_length`.

    A change is detected only at the next sampled frame, so moving forward would cut off the chapter's first words.
    """
    snapped = starts[:1]
    for start in starts[1:]:
        earliest_s = max(start.time_s - MAX_SNAP_S, snapped[-1].time_s + min_length)
        candidate_times = slide_times[(slide_times >= earliest_s) & (slide_times <= start.time_s)]
        if len(candidate_times):
            snapped.append(ChapterStart(round(float(candidate_times[-1]), 3), start.confidence))
        else:
            snapped.append(start)
    return snapped
