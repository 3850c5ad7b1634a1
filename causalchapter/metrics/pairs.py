"""The input of every metric: one video's predicted and reference chapters."""

from dataclasses import dataclass

import numpy as np

from causalchapter.records.chapter import Chapter


@dataclass(frozen=True)
class EvaluationPair:
    video_id: str
    #: Empty if the video has no prediction, which scores 0 on every metric.
    predicted: list[Chapter]
    reference: list[Chapter]
    #: The end time of each unit of the reference transcript, or None without a transcript.
    unit_ends: list[float] | None = None

    @property
    def duration_s(self) -> float:
        return self.reference[-1].end_s


def get_boundaries(chapters: list[Chapter]) -> list[float]:
    """Internal boundaries: neither the start of the video nor its end."""
    return [chapter.start_s for chapter in chapters if chapter.start_s > 0]


def compute_iou_matrix(reference: list[Chapter], predicted: list[Chapter]) -> np.ndarray:
    """IoU, [references, predictions]. The published evaluators add 1e-8 to the union, so 0.5 fails a 0.5 threshold."""
    reference_spans = _stack_spans(reference)
    predicted_spans = _stack_spans(predicted)
    starts = np.maximum(reference_spans[:, :1], predicted_spans[:, 0])
    ends = np.minimum(reference_spans[:, 1:], predicted_spans[:, 1])
    intersection = (ends - starts).clip(min=0)
    union = np.diff(reference_spans) + np.diff(predicted_spans).T - intersection
    return intersection / (union + 1e-8)


def _stack_spans(chapters: list[Chapter]) -> np.ndarray:
    """[chapters, 2]: the start and end times."""
    return np.array([[chapter.start_s, chapter.end_s] for chapter in chapters], float).reshape(-1, 2)


def compute_f_score(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0
