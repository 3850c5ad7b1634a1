"""Sets a segmenter's thresholds so that it makes as many chapters as the labels have."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from causalchapter.records.examples import LectureExample
from causalchapter.segmenter.config import SegmenterConfig
from causalchapter.segmenter.decoding import (
    ChapterStart,
    compute_shortness,
    interpolate_threshold,
    iterate_peaks,
    select_peaks,
)
from causalchapter.settings import SegmentationConfig

#: The candidate factors for a threshold, from 1/4 to 4. Those nearest to 1 come first, and so win ties.
THRESHOLD_FACTORS = [2 ** (exponent / 8) for exponent in sorted(range(-16, 17), key=abs)]
MAX_THRESHOLD = 0.95
#: The chapter count of fewer lectures is too noisy to set a threshold.
MIN_CALIBRATION_LECTURES = 4


@dataclass(frozen=True)
class CalibrationLecture:
    peaks: list[ChapterStart]
    duration_s: float
    true_count: int

    @classmethod
    def from_scores(cls, example: LectureExample, boundary_scores: Sequence[float]) -> Self:
        """`boundary_scores` has the probability of a boundary before each unit."""
        probabilities = np.array(boundary_scores[1:])
        gap_times = np.array([unit.start_s for unit in example.units[1:]])
        peaks = iterate_peaks(gap_times, probabilities, example.duration_s, SegmentationConfig().min_length)
        return cls(list(peaks), example.duration_s, len(example.chapters))

    def count_chapters(self, config: SegmenterConfig) -> int:
        threshold = interpolate_threshold(self.duration_s, config.short_threshold, config.threshold)
        return len(select_peaks(self.peaks, self.duration_s, threshold))


def calibrate_thresholds(
    config: SegmenterConfig, lectures: Sequence[CalibrationLecture], keep_short_threshold: bool
) -> SegmenterConfig:
    """Fit `short_threshold` to the short videos among `lectures`, and `threshold` to the long ones."""
    short_lectures = [lecture for lecture in lectures if compute_shortness(lecture.duration_s) > 0.5]
    long_lectures = [lecture for lecture in lectures if compute_shortness(lecture.duration_s) <= 0.5]
    if len(short_lectures) >= MIN_CALIBRATION_LECTURES and not keep_short_threshold:
        config = _fit_threshold(config, "short_threshold", short_lectures)
        # Training that raised the probabilities in short videos has raised them in long ones too.
        config = replace(config, threshold=max(config.threshold, config.short_threshold))
    if len(long_lectures) >= MIN_CALIBRATION_LECTURES:
        config = _fit_threshold(config, "threshold", long_lectures)
    return config


def _fit_threshold(config: SegmenterConfig, name: str, lectures: list[CalibrationLecture]) -> SegmenterConfig:
    def compute_count_error(candidate: SegmenterConfig) -> int:
        return abs(sum(lecture.count_chapters(candidate) - lecture.true_count for lecture in lectures))

    values: list[Any] = [round(min(MAX_THRESHOLD, getattr(config, name) * factor), 4) for factor in THRESHOLD_FACTORS]
    return min((replace(config, **{name: value}) for value in values), key=compute_count_error)
