"""Scores for captions, as MSVD and MSR-VTT are scored: each clip's one caption against all of its references."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from causalchapter.metrics import coco
from causalchapter.metrics.bootstrap import Score, bootstrap_percentage, bootstrap_ratio
from causalchapter.metrics.comparison import Comparison
from causalchapter.text.words import split_words

CLITIC_PATTERN = re.compile(r"(?<=\w)(n't|'s|'re|'ve|'ll|'d|'m)\b")


@dataclass(frozen=True)
class CaptionEvaluation:
    scores: dict[str, Score]
    video_count: int
    #: The ids of the clips that have no predicted caption. They count as failures.
    missing: list[str]
    comparison: Comparison | None = None

    def as_dict(self) -> dict[str, Any]:
        return {
            **{key: score.value for key, score in self.scores.items()},
            "videos": self.video_count,
            "missing": self.missing,
            "intervals": {key: score.interval for key, score in self.scores.items()},
            "comparison": self.comparison.as_dict() if self.comparison else None,
        }


def tokenize_caption(caption: str) -> str:
    """Matches the PTB tokenizer on plain English, but needs no Java and preserves other scripts."""
    normalized = caption.lower().replace("’", "'")
    return " ".join(split_words(CLITIC_PATTERN.sub(r" \1", normalized)))


def score_captions(predictions: Mapping[str, str], references: Mapping[str, list[str]], seed: int) -> CaptionEvaluation:
    """`predictions` and `references` are keyed by video id."""
    items = [
        (tokenize_caption(predictions.get(video_id, "")), tuple(map(tokenize_caption, captions)))
        for video_id, captions in references.items()
    ]
    bleu_counts = [coco.compute_bleu_counts([item]) for item in items]
    scores = {
        "cider": bootstrap_ratio("CIDEr", [(100 * score, 1) for score in coco.compute_cider(items)], seed),
        "bleu_4": bootstrap_percentage("BLEU-4", bleu_counts, coco.compute_bleu_4, seed),
        "rouge_l": bootstrap_ratio("ROUGE-L", [(100 * score, 1) for score in coco.compute_rouge_l(items)], seed),
    }
    missing = [video_id for video_id in references if video_id not in predictions]
    return CaptionEvaluation(scores, len(items), missing)
