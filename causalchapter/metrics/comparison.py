"""The paired comparison of two systems on the same videos."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import ndtr, stdtrit

from causalchapter.metrics.bootstrap import Score

Verdict = Literal["better", "worse", "undecided"]

#: With fewer videos, chance alone makes all of them favor one system more than 5% of the time.
MIN_VERDICT_VIDEOS = 6
#: The metric that decides each aspect's verdict.
VERDICT_METRICS = {"boundaries": "f1_at_30", "titles": "word_f1_by_time", "captions": "cider"}


@dataclass(frozen=True)
class Difference:
    name: str
    value: float
    baseline_value: float
    #: The 95% interval of `value - baseline_value`.
    interval: tuple[float, float]
    video_count: int

    @property
    def gain(self) -> float:
        return self.value - self.baseline_value

    @property
    def verdict(self) -> Verdict:
        """Valid for a metric whose higher values are better."""
        low, high = self.interval
        if self.video_count < MIN_VERDICT_VIDEOS or low <= 0 <= high:
            return "undecided"
        return "better" if low > 0 else "worse"


@dataclass(frozen=True)
class Comparison:
    baseline_name: str
    #: By metric key, for the metrics that both systems have.
    differences: dict[str, Difference]

    @property
    def video_count(self) -> int:
        return max(difference.video_count for difference in self.differences.values())

    @property
    def deciding_differences(self) -> dict[str, Difference]:
        """By aspect."""
        return {aspect: self.differences[key] for aspect, key in VERDICT_METRICS.items() if key in self.differences}

    @property
    def verdict(self) -> Verdict:
        """A system that is worse in any aspect is worse."""
        verdicts = {difference.verdict for difference in self.deciding_differences.values()}
        if "worse" in verdicts:
            return "worse"
        return "better" if "better" in verdicts else "undecided"

    def as_dict(self) -> dict[str, Any]:
        return {
            "baseline": self.baseline_name,
            "videos": self.video_count,
            "verdict": self.verdict,
            "verdicts": {aspect: difference.verdict for aspect, difference in self.deciding_differences.items()},
            "differences": {key: asdict(value) | {"gain": value.gain} for key, value in self.differences.items()},
        }


def compare_scores(scores: dict[str, Score], baseline_scores: dict[str, Score], baseline_name: str) -> Comparison:
    """Both must come from the same videos, in the same order and with the same seed, so that their resamples pair."""
    keys = [key for key in scores if key in baseline_scores]
    return Comparison(baseline_name, {key: _subtract_scores(scores[key], baseline_scores[key]) for key in keys})


def _subtract_scores(score: Score, baseline: Score) -> Difference:
    tail = _compute_tail_probability(score.video_count)
    low, high = np.quantile(np.subtract(score.resamples, baseline.resamples), [tail, 1 - tail])
    return Difference(score.name, score.value, baseline.value, (float(low), float(high)), score.video_count)


def _compute_tail_probability(video_count: int) -> float:
    """That of the expanded percentile interval. With few videos, the plain interval's 2.5% tails are too narrow."""
    degrees_of_freedom = max(1, video_count - 1)
    return float(ndtr(np.sqrt(video_count / degrees_of_freedom) * stdtrit(degrees_of_freedom, 0.025)))
