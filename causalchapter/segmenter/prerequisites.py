"""Estimates which earlier chapters a student needs, from the terms that chapters share and from their distance."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from causalchapter.records.chapter import Chapter
from causalchapter.records.transcript import Unit, get_chapter_slices
from causalchapter.text.words import split_words

#: Words that share this many first letters count as one term.
STEM_LETTERS = 6
#: The weights of a logistic regression on model-labeled links; see docs/method.md.
SIMILARITY_WEIGHT = 10.8
NEARNESS_WEIGHT = 2.3
OPENING_WEIGHT = -1.0
BIAS = -5.35
MIN_PROBABILITY = 0.33
#: Only this many earlier chapters are considered, so that the cost is linear in a lecture's length.
MAX_DISTANCE = 40


def add_prerequisites(chapters: list[Chapter], units: list[Unit]) -> list[Chapter]:
    """Returns `chapters`, with an estimate in each that has no `prerequisites` yet."""
    spans = get_chapter_slices(units, [chapter.start_s for chapter in chapters])
    texts = [" ".join(unit.text for unit in units[span]) for span in spans]
    estimates = (
        [earlier for earlier, probability in probabilities.items() if probability >= MIN_PROBABILITY]
        for probabilities in compute_link_probabilities(texts)
    )
    return [
        replace(chapter, prerequisites=estimate) if chapter.prerequisites is None else chapter
        for chapter, estimate in zip(chapters, estimates, strict=True)
    ]


def compute_link_probabilities(texts: Sequence[str]) -> list[dict[int, float]]:
    """For each chapter, the probability that it needs each earlier one. An opening chapter is seldom needed."""
    vectors = _compute_term_vectors(texts)
    probabilities = []
    for index, vector in enumerate(vectors):
        links = {}
        for earlier in range(max(0, index - MAX_DISTANCE), index):
            cosine = sum(weight * vectors[earlier].get(term, 0) for term, weight in vector.items())
            logit = SIMILARITY_WEIGHT * cosine**0.5 + NEARNESS_WEIGHT / (index - earlier) + BIAS
            links[earlier] = 1 / (1 + math.exp(-logit - OPENING_WEIGHT * (earlier == 0)))
        probabilities.append(links)
    return probabilities


def _compute_term_vectors(texts: Sequence[str]) -> list[dict[str, float]]:
    """TF-IDF vectors of unit length, over the terms that each chapter uses more than once."""
    term_counts = [
        Counter(word[:STEM_LETTERS] for word in split_words(text.casefold()) if len(word.encode()) > 3)
        for text in texts
    ]
    chapter_counts = Counter(term for counts in term_counts for term in counts)
    vectors = []
    for counts in term_counts:
        weights = {
            term: math.log1p(count) * math.log((len(texts) + 1) / chapter_counts[term])
            for term, count in counts.items()
            if count > 1
        }
        norm = math.hypot(*weights.values())
        vectors.append({term: weight / norm for term, weight in weights.items()})
    return vectors
