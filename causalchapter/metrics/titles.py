"""Title metrics, multiplied by 100 as the papers report them."""

import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice, product

import numpy as np
from scipy.optimize import linear_sum_assignment

from causalchapter.metrics import coco
from causalchapter.metrics.bootstrap import Score, bootstrap_percentage, bootstrap_ratio, divide_or_zero
from causalchapter.metrics.coco import MeteorScorer, ScoringItem
from causalchapter.metrics.pairs import EvaluationPair, compute_f_score, compute_iou_matrix
from causalchapter.records.chapter import Chapter

IOU_THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
#: Two chapters are paired by start if their starts are at most this far apart.
MAX_START_DISTANCE_S = 30

#: Returns a score for each item.
ItemScorer = Callable[[list[ScoringItem]], list[float]]


def has_java() -> bool:
    return shutil.which("java") is not None


def score_titles(
    pairs: Sequence[EvaluationPair], seed: int, use_java: bool = True, judge: ItemScorer | None = None
) -> dict[str, Score]:
    """Score the videos whose references have titles. METEOR and the Chapter-Llama scores need Java."""
    pairs = [replace(pair, reference=[chapter for chapter in pair.reference if chapter.title]) for pair in pairs]
    pairs = [pair for pair in pairs if pair.reference]
    if not any(chapter.title for pair in pairs for chapter in pair.predicted):
        return {}
    by_time = [match_titles(pair, compute_iou_matrix) for pair in pairs]
    by_start = [_pair_titles_by_start(pair) for pair in pairs]
    by_words = [match_titles(pair, compute_word_overlap) for pair in pairs]

    def bootstrap_mean(name: str, scorer: ItemScorer, items_by_video: list[list[ScoringItem]]) -> Score:
        item_scores = iter(scorer([item for items in items_by_video for item in items]))
        ratios = [(100 * sum(islice(item_scores, len(items))), len(items)) for items in items_by_video]
        return bootstrap_ratio(name, ratios, seed)

    scores = {
        "word_f1_by_time": bootstrap_mean("Title word F1, paired by time", _score_word_f1, by_time),
        "word_f1_by_start": bootstrap_mean("Title word F1, paired by start", _score_word_f1, by_start),
        "cider_by_time": bootstrap_mean("CIDEr, paired by time (CausalChapter)", coco.compute_cider, by_time),
        "cider_by_words": bootstrap_mean("CIDEr, paired by words (CausalChapter)", coco.compute_cider, by_words),
        "rouge_l_by_time": bootstrap_mean("ROUGE-L, paired by time", coco.compute_rouge_l, by_time),
        "bleu_4_by_time": bootstrap_percentage(
            "BLEU-4, paired by time", map(coco.compute_bleu_counts, by_time), coco.compute_bleu_4, seed
        ),
    }
    if judge:
        scores["judged_by_time"] = bootstrap_mean("Judged similarity, paired by time (CausalChapter)", judge, by_time)
    if use_java and has_java():
        with closing(MeteorScorer()) as meteor:
            for pairing, items_by_video in (("time", by_time), ("words", by_words)):
                name = f"METEOR, paired by {pairing} (CausalChapter)"
                counts = map(meteor.compute_counts, items_by_video)
                scores[f"meteor_by_{pairing}"] = bootstrap_percentage(name, counts, meteor.compute_score, seed)
            scores |= _compute_chapter_llama_scores(pairs, meteor, seed)
    return scores


def match_titles(
    pair: EvaluationPair, compute_weights: Callable[[list[Chapter], list[Chapter]], np.ndarray]
) -> list[ScoringItem]:
    """CausalChapter's one-to-one matching. It drops unmatched chapters, but not a video with no prediction."""
    if not pair.predicted:
        return [("", (reference.title or "",)) for reference in pair.reference]
    weights = compute_weights(pair.reference, pair.predicted)
    rows, columns = linear_sum_assignment(weights, maximize=True)
    return [
        _build_item(pair.predicted[column], pair.reference[row])
        for row, column in zip(rows, columns, strict=True)
        if weights[row, column] > 0 or compute_weights is compute_word_overlap
    ]


def _pair_titles_by_start(pair: EvaluationPair) -> list[ScoringItem]:
    return [
        _build_item(predicted, reference)
        for predicted, reference in product(pair.predicted, pair.reference)
        if abs(predicted.start_s - reference.start_s) <= MAX_START_DISTANCE_S
    ]


def compute_word_f1(hypothesis: str, reference: str) -> float:
    """The F1 of the two titles' word sets, from 0 to 1."""
    hypothesis_words = _extract_words(hypothesis)
    reference_words = _extract_words(reference)
    return divide_or_zero(2 * len(hypothesis_words & reference_words), len(hypothesis_words) + len(reference_words))


def _score_word_f1(items: list[ScoringItem]) -> list[float]:
    return [compute_word_f1(hypothesis, reference) for hypothesis, (reference,) in items]


def compute_word_overlap(reference: list[Chapter], predicted: list[Chapter]) -> np.ndarray:
    """The Jaccard index of the titles' word sets, [references, predictions]."""
    rows = [_extract_words(chapter.title) for chapter in reference]
    columns = [_extract_words(chapter.title) for chapter in predicted]
    return np.array([[len(row & column) / max(1, len(row | column)) for column in columns] for row in rows])


def _extract_words(title: str | None) -> set[str]:
    return set(re.findall(r"\w+", (title or "").lower()))


def _build_item(hypothesis: Chapter, reference: Chapter) -> ScoringItem:
    return hypothesis.title or "", (reference.title or "",)


def _compute_chapter_llama_scores(pairs: Sequence[EvaluationPair], meteor: MeteorScorer, seed: int) -> dict[str, Score]:
    # The tokenizer erases non-Latin scripts, and the protocol excludes a video with an empty reference title.
    pairs = [pair for pair in _tokenize_pairs(pairs) if all(chapter.title for chapter in pair.reference)]
    if not pairs:
        return {}
    scorers: dict[str, Callable[[EvaluationPair], float]] = {
        "CIDEr": lambda pair: _average_over_thresholds(pair, lambda items: float(np.mean(coco.compute_cider(items)))),
        "METEOR": lambda pair: _average_over_thresholds(pair, meteor),
        "SODA_c": lambda pair: _compute_soda_c(pair, meteor),
    }
    scores = {}
    for name, scorer in scorers.items():
        ratios = [(100 * scorer(pair) if pair.predicted else 0, 1) for pair in pairs]
        scores[f"chapter_llama_{name.lower()}"] = bootstrap_ratio(f"{name} (Chapter-Llama)", ratios, seed)
    return scores


def _tokenize_pairs(pairs: Sequence[EvaluationPair]) -> list[EvaluationPair]:
    titles = (chapter.title or "" for pair in pairs for chapter in pair.reference + pair.predicted)
    tokenized_titles = coco.tokenize_titles(titles)

    def replace_titles(chapters: list[Chapter]) -> list[Chapter]:
        return [replace(chapter, title=tokenized_titles[chapter.title or ""]) for chapter in chapters]

    return [
        replace(pair, predicted=replace_titles(pair.predicted), reference=replace_titles(pair.reference))
        for pair in pairs
    ]


def _average_over_thresholds(pair: EvaluationPair, scorer: Callable[[list[ScoringItem]], float]) -> float:
    """Each video is one corpus. A prediction below the IoU threshold is scored against a dummy reference."""
    iou = compute_iou_matrix(pair.reference, pair.predicted)
    scores = []
    for threshold in IOU_THRESHOLDS:
        items = []
        for column, predicted in enumerate(pair.predicted):
            matched_rows = np.flatnonzero(iou[:, column] >= threshold)
            if len(matched_rows):
                items += [_build_item(predicted, pair.reference[row]) for row in matched_rows]
            else:
                items.append((predicted.title or "", (f"qzxvjkwqzx{column}",)))
        scores.append(scorer(items))
    return float(np.mean(scores))


def _compute_soda_c(pair: EvaluationPair, meteor: MeteorScorer) -> float:
    """The F-score of the best order-preserving matching, weighted by IoU times METEOR."""
    weights = compute_iou_matrix(pair.reference, pair.predicted)
    for row, column in np.argwhere(weights):
        # The protocol swaps METEOR's hypothesis and reference.
        weights[row, column] *= meteor([_build_item(pair.reference[row], pair.predicted[column])])
    best_totals = np.zeros(len(pair.predicted) + 1)
    for row_weights in weights:
        best_totals[1:] = np.maximum.accumulate(np.maximum(best_totals[1:], best_totals[:-1] + row_weights))
    return compute_f_score(best_totals[-1] / len(pair.predicted), best_totals[-1] / len(pair.reference))
