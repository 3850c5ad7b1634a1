"""Selects a few different titles for an editor to choose from."""

from collections.abc import Iterable

from causalchapter.titling.inputs import TitlingInput
from causalchapter.titling.validation import find_acceptable_form, list_major_words

#: Two suggestions are too alike if they share more than this fraction of the words that either has.
MAX_WORD_OVERLAP = 0.7


def select_suggestions(lecture: TitlingInput, index: int, candidates: Iterable[str], count: int) -> list[str]:
    """The first `count` of `candidates` that are usable and unlike each other, in the house style."""
    other_titles = [chapter.title for other, chapter in enumerate(lecture.chapters) if other != index and chapter.title]
    taken_words = [words for words in map(list_major_words, other_titles) if words]
    suggestions: list[str] = []
    for candidate in candidates:
        title = find_acceptable_form(lecture, index, candidate)
        if not title or len(suggestions) == count:
            continue
        words = list_major_words(title)
        is_stray_word = len(words) == 1 and len(title) < len("Overview")
        extends_other_title = any(words[: len(taken)] == taken for taken in taken_words)
        is_alike = any(_compute_overlap(words, other) > MAX_WORD_OVERLAP for other in suggestions)
        if not (is_stray_word or extends_other_title or is_alike or len(set(words)) < len(words)):
            suggestions.append(title)
    return suggestions


def _compute_overlap(words: list[str], title: str) -> float:
    other_words = set(list_major_words(title))
    return len(other_words.intersection(words)) / len(other_words.union(words))
