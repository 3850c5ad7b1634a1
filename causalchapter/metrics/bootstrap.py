"""Bootstrap confidence intervals for scores over a set of videos."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

RESAMPLE_COUNT = 1000


@dataclass(frozen=True)
class Score:
    name: str
    value: float
    #: The 95% percentile interval, over resamples of the videos with replacement.
    interval: tuple[float, float]
    video_count: int
    #: The value on each resample. The seed and `video_count` determine the resamples, so two systems' values pair.
    resamples: list[float] = field(repr=False)


def _bootstrap_score(name: str, counts: ArrayLike, compute_score: Callable[[np.ndarray], float], seed: int) -> Score:
    """`counts` has a row for each video, and `compute_score` takes the sum of a sample's rows."""
    rows = np.array(counts, float)
    rng = np.random.default_rng(seed)
    resamples = [compute_score(rows[rng.integers(len(rows), size=len(rows))].sum(0)) for _ in range(RESAMPLE_COUNT)]
    low, high = np.percentile(resamples, [2.5, 97.5])
    return Score(name, compute_score(rows.sum(0)), (float(low), float(high)), len(rows), resamples)


def bootstrap_percentage(
    name: str, counts: Iterable[np.ndarray], compute_score: Callable[[np.ndarray], float], seed: int
) -> Score:
    return _bootstrap_score(name, list(counts), lambda sums: 100 * compute_score(sums), seed)


def bootstrap_ratio(name: str, ratios: Sequence[tuple[float, float]], seed: int) -> Score:
    """`ratios` has each video's numerator and denominator. The score is the ratio of their sums."""
    return _bootstrap_score(name, ratios, lambda sums: divide_or_zero(*sums), seed)


def divide_or_zero(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else 0.0
