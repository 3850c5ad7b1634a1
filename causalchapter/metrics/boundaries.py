"""Boundary metrics.

Each returns a video's numerator and denominator, and the score of a set is the ratio of their sums. So a pooled
score and a mean over videos, whose denominator is 1, are aggregated and resampled by the same code.
"""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial

import numpy as np

from causalchapter.metrics.pairs import EvaluationPair, compute_f_score, compute_iou_matrix, get_boundaries
from causalchapter.records.chapter import Chapter, pad_to_start

#: A numerator and a denominator.
Ratio = tuple[float, float]


def count_matches(predicted: list[float], reference: list[float], tolerance: float) -> int:
    """The size of the maximum one-to-one matching. Both lists are sorted, so the greedy earliest match is optimal."""
    match_count = 0
    index = 0
    for time in predicted:
        while index < len(reference) and reference[index] < time - tolerance:
            index += 1
        if index < len(reference) and reference[index] <= time + tolerance:
            match_count += 1
            index += 1
    return match_count


def compute_boundary_f1(tolerance: float, pair: EvaluationPair) -> Ratio:
    predicted = get_boundaries(pair.predicted)
    reference = get_boundaries(pair.reference)
    return 200 * count_matches(predicted, reference, tolerance), len(predicted) + len(reference)


def compute_count_ratio(pair: EvaluationPair) -> Ratio:
    return len(pad_to_start(pair.predicted)), len(pad_to_start(pair.reference))


def compute_count_error(pair: EvaluationPair) -> Ratio:
    predicted_count, reference_count = compute_count_ratio(pair)
    return abs(predicted_count - reference_count), 1


def _count_mmvts_matches(pair: EvaluationPair) -> int:
    """Match chapter ends, in whole seconds, that are under 30 s apart. The video's end counts, and always matches."""
    if not pair.predicted:
        return 0

    def get_end_seconds(chapters: list[Chapter]) -> list[float]:
        return [int(time) for time in [*get_boundaries(chapters), pair.duration_s]]

    return count_matches(get_end_seconds(pair.predicted), get_end_seconds(pair.reference), tolerance=29)


def compute_mmvts_bs(pair: EvaluationPair) -> Ratio:
    return 100 * _count_mmvts_matches(pair) / (len(get_boundaries(pair.reference)) + 1), 1


def compute_mmvts_f1(pair: EvaluationPair) -> Ratio:
    internal_match_count = max(0, _count_mmvts_matches(pair) - 1)
    return 200 * internal_match_count, len(get_boundaries(pair.predicted)) + len(get_boundaries(pair.reference))


def compute_mmvts_unit_f1(pair: EvaluationPair) -> Ratio:
    """A boundary labels the unit that contains the time 1 s before it. Without a transcript, units last 10 s."""
    unit_ends = pair.unit_ends or list(range(10, int(np.ceil(pair.duration_s)) + 10, 10))

    def find_labeled_units(chapters: list[Chapter]) -> set[int]:
        indices = (bisect_right(unit_ends, time - 1) for time in get_boundaries(chapters))
        return {index for index in indices if index < len(unit_ends) - 1}

    predicted = find_labeled_units(pair.predicted)
    reference = find_labeled_units(pair.reference)
    return 200 * len(predicted & reference), len(predicted) + len(reference)


def compute_mmvts_miou(pair: EvaluationPair) -> Ratio:
    iou = _compute_padded_iou(pair)
    if not iou.size:
        return 0, 1
    return 50 * (iou.max(0).mean() + iou.max(1).mean()), 1


def compute_chapter_llama_f1(pair: EvaluationPair) -> Ratio:
    """The mean F1, in percent, over the ten IoU thresholds from 0.5 to 0.95."""
    iou = _compute_padded_iou(pair)
    if not iou.size:
        return 0, 1
    match_masks = (iou >= percent / 100 for percent in range(50, 100, 5))
    return 10 * sum(compute_f_score(mask.any(0).mean(), mask.any(1).mean()) for mask in match_masks), 1


def compute_chapter_llama_tiou(pair: EvaluationPair) -> Ratio:
    """The mean IoU of a greedy one-to-one matching."""
    iou = _compute_padded_iou(pair)
    matched_ious = []
    while iou.size and iou.max() > 0:
        row, column = np.unravel_index(iou.argmax(), iou.shape)
        matched_ious.append(iou[row, column])
        iou[row, :] = 0
        iou[:, column] = 0
    return 100 * float(np.mean(matched_ious or [0])), 1


def _compute_padded_iou(pair: EvaluationPair) -> np.ndarray:
    return compute_iou_matrix(pad_to_start(pair.reference), pad_to_start(pair.predicted))


#: Each metric's display name, which includes its protocol, and its function.
BOUNDARY_METRICS: dict[str, tuple[str, Callable[[EvaluationPair], Ratio]]] = {
    "f1_at_30": ("F1 within 30 s (CausalChapter)", partial(compute_boundary_f1, 30)),
    "f1_at_10": ("F1 within 10 s (CausalChapter)", partial(compute_boundary_f1, 10)),
    "f1_at_5": ("F1 within 5 s (CausalChapter)", partial(compute_boundary_f1, 5)),
    "count_ratio": ("Chapters, predicted / true", compute_count_ratio),
    "count_error": ("Count error (Chapter-Llama)", compute_count_error),
    "mmvts_unit_f1": ("Unit F1 (MMVTS)", compute_mmvts_unit_f1),
    "mmvts_f1_at_30": ("F1@30 (MMVTS)", compute_mmvts_f1),
    "mmvts_bs_at_30": ("BS@30 (MMVTS)", compute_mmvts_bs),
    "mmvts_miou": ("mIoU (MMVTS)", compute_mmvts_miou),
    "chapter_llama_f1": ("Segment F1 (Chapter-Llama)", compute_chapter_llama_f1),
    "chapter_llama_tiou": ("tIoU (Chapter-Llama)", compute_chapter_llama_tiou),
}
