"""Scores for a set of predictions, and for trivial baselines on the same videos."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from causalchapter.metrics.bootstrap import Score, bootstrap_ratio, divide_or_zero
from causalchapter.metrics.boundaries import BOUNDARY_METRICS
from causalchapter.metrics.comparison import Comparison
from causalchapter.metrics.pairs import EvaluationPair
from causalchapter.records.chapter import build_chapters, pad_to_start

#: Each baseline returns its chapter start times.
BASELINES: dict[str, Callable[[EvaluationPair], np.ndarray]] = {
    "one_chapter": lambda pair: np.zeros(1),
    "every_90_s": lambda pair: np.arange(0, pair.duration_s, 90),
    "even_told_count": lambda pair: np.linspace(0, pair.duration_s, len(pad_to_start(pair.reference)), endpoint=False),
}
PER_VIDEO_METRICS = ("f1_at_30", "f1_at_10", "chapter_llama_tiou")


@dataclass(frozen=True)
class Evaluation:
    pairs: Sequence[EvaluationPair]
    scores: dict[str, Score]
    #: The boundary scores of each of BASELINES.
    baselines: dict[str, dict[str, float]]
    #: The location of the timeline SVG, if one was written.
    timeline_uri: str | None = None
    #: The ids of the lectures without labels, each with the error of any file that could not be read.
    skipped: dict[str, str | None] = field(default_factory=dict)
    comparison: Comparison | None = None

    @property
    def missing(self) -> list[str]:
        """The ids of the videos that have no prediction. They count as failures."""
        return [pair.video_id for pair in self.pairs if not pair.predicted]

    def compute_video_scores(self) -> list[dict[str, Any]]:
        return [
            {
                "video_id": pair.video_id,
                "predicted": len(pair.predicted),
                "true": len(pad_to_start(pair.reference)),
                **{key: compute_pooled_score(key, [pair]) for key in PER_VIDEO_METRICS},
            }
            for pair in self.pairs
        ]

    def as_dict(self) -> dict[str, Any]:
        return {
            **{key: score.value for key, score in self.scores.items()},
            "videos": len(self.pairs),
            "missing": self.missing,
            "skipped": self.skipped,
            "names": {key: score.name for key, score in self.scores.items()},
            "intervals": {key: score.interval for key, score in self.scores.items()},
            "baselines": self.baselines,
            "by_video": self.compute_video_scores(),
            "comparison": self.comparison.as_dict() if self.comparison else None,
        }


def compute_pooled_score(key: str, pairs: Sequence[EvaluationPair]) -> float:
    _, metric = BOUNDARY_METRICS[key]
    numerator, denominator = np.sum([metric(pair) for pair in pairs], 0)
    return divide_or_zero(numerator, denominator)


def score_boundaries(pairs: Sequence[EvaluationPair], seed: int = 0) -> Evaluation:
    scores = {
        key: bootstrap_ratio(name, list(map(metric, pairs)), seed) for key, (name, metric) in BOUNDARY_METRICS.items()
    }
    baselines = {}
    for name, get_starts in BASELINES.items():
        baseline_pairs = [
            replace(pair, predicted=build_chapters(get_starts(pair).tolist(), pair.duration_s)) for pair in pairs
        ]
        baselines[name] = {key: compute_pooled_score(key, baseline_pairs) for key in BOUNDARY_METRICS}
    return Evaluation(pairs, scores, baselines)
