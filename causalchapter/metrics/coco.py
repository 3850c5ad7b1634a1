"""pycocoevalcap's caption scorers, on lists. Scores are fractions, as the library returns them.

BLEU and METEOR are functions of counts that are summed over items, so a bootstrap resamples counts and not text.
"""

import re
import subprocess
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import BleuScorer, cook_refs, cook_test
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer import ptbtokenizer

#: A hypothesis and its references.
ScoringItem = tuple[str, tuple[str, ...]]

BLEU_STATISTIC_COUNT = 10
METEOR_STATISTIC_COUNT = 23


def tokenize_titles(titles: Iterable[str]) -> dict[str, str]:
    """Map each title to its Stanford PTB tokens. The jar is run directly: the wrapper writes into site-packages."""
    unique_titles = list(dict.fromkeys(titles))
    jar_path = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
    command = ["java", "-cp", str(jar_path), "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    ascii_text = "".join(re.sub("[^ -~]", " ", title) + "\n" for title in unique_titles)
    process = subprocess.run(command, input=ascii_text, capture_output=True, text=True, check=True)
    lines = process.stdout.split("\n")[: len(unique_titles)]
    return {
        title: " ".join(word for word in line.split() if word not in ptbtokenizer.PUNCTUATIONS)
        for title, line in zip(unique_titles, lines, strict=True)
    }


def _remove_delimiters(text: str) -> str:
    """METEOR's protocol delimits requests with newlines, and fields with |||."""
    return " ".join(text.replace("|||", " ").split())


def _index_items(items: Sequence[ScoringItem]) -> tuple[dict[int, list[str]], dict[int, list[str]]]:
    """Return the references and the hypotheses by item index, as pycocoevalcap's scorers take them."""
    references_by_index = {}
    hypotheses_by_index = {}
    for index, (hypothesis, references) in enumerate(items):
        references_by_index[index] = list(map(_remove_delimiters, references))
        hypotheses_by_index[index] = [_remove_delimiters(hypothesis)]
    return references_by_index, hypotheses_by_index


def compute_cider(items: Sequence[ScoringItem]) -> list[float]:
    """Return each item's score. The n-gram weights are computed over all `items`."""
    if not items:
        return []
    _, item_scores = Cider().compute_score(*_index_items(items))
    return list(item_scores)


def compute_rouge_l(items: Sequence[ScoringItem]) -> list[float]:
    if not items:
        return []
    _, item_scores = Rouge().compute_score(*_index_items(items))
    return list(item_scores)


def compute_bleu_counts(items: Sequence[ScoringItem]) -> np.ndarray:
    """Sums over `items`: hypothesis length, closest reference length, n-grams (n = 1 to 4), then correct n-grams."""
    rows = []
    for hypothesis, references in items:
        counts = cook_test(hypothesis, cook_refs(references), "closest")
        rows.append([counts["testlen"], counts["reflen"], *counts["guess"], *counts["correct"]])
    return np.array(rows, float).reshape(-1, BLEU_STATISTIC_COUNT).sum(0)


def compute_bleu_4(counts: np.ndarray) -> float:
    """`counts` has the layout of `compute_bleu_counts`."""
    scorer = BleuScorer(special_reflen=counts[1])
    scorer.ctest = [{"testlen": counts[0], "guess": counts[2:6], "correct": counts[6:]}]
    bleu_1_to_4, _ = scorer.compute_score()
    return float(bleu_1_to_4[3])


class MeteorScorer:
    """Owns one Java process, and caches the alignment of each item."""

    def __init__(self) -> None:
        self._meteor = Meteor()
        self._align_cached = cache(self._align_item)

    def _align_item(self, item: ScoringItem) -> np.ndarray:
        hypothesis, references = item
        response = self._meteor._stat(_remove_delimiters(hypothesis), list(map(_remove_delimiters, references)))
        counts = np.array(response.split(), float)
        lengths = counts[:2]
        chunk_count = counts[-3]
        matched_lengths = counts[-2:]
        if chunk_count == 1 and (matched_lengths == lengths).all():  # METEOR adds no chunk for a perfect match.
            counts[-3] = 0
        return counts

    def compute_counts(self, items: Sequence[ScoringItem]) -> np.ndarray:
        return sum(map(self._align_cached, items), np.zeros(METEOR_STATISTIC_COUNT))

    def compute_score(self, counts: np.ndarray) -> float:
        process = self._meteor.meteor_p
        process.stdin.write(f"EVAL ||| {' '.join(map(str, counts))}\n".encode())
        process.stdin.flush()
        process.stdout.readline()  # The segment's score precedes the corpus score.
        return float(process.stdout.readline())

    def __call__(self, items: Sequence[ScoringItem]) -> float:
        """The corpus score, which is not the mean of the item scores."""
        return self.compute_score(self.compute_counts(items))

    def close(self) -> None:
        self._meteor.meteor_p.kill()
