"""Finds the terms that a transcription may have misspelled, and applies only the corrections that introduce one."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from zlib import crc32

import numpy as np
from scipy.sparse import csr_array

from causalchapter.text.language import UNSPACED_SCRIPT_PATTERN

#: In a script without spaces, each character is a word. Combining marks, such as Indic vowels, belong to their word.
WORD_PATTERN = re.compile(rf"{UNSPACED_SCRIPT_PATTERN.pattern}|[\w\u0300-\u036f\u0900-\u0963\u0970-\u0dff]+")
#: Maps letters that sound alike to one letter, and removes combining accents.
HOMOPHONE_TABLE = str.maketrans("cqgzdbvwy", "kkkstpffi", "h" + "".join(map(chr, range(0x300, 0x370))))
#: An unknown term is recognized as at most this many words.
MAX_PHRASE_WORDS = 4
#: The Dice coefficient above which a phrase may be a misspelled term.
MIN_CANDIDATE_SIMILARITY = 0.5
#: The ratio of matching letters above which a correction transcribes the same speech.
MIN_CORRECTION_SIMILARITY = 0.5
FEATURE_COUNT = 1 << 16


class Vocabulary:
    def __init__(self, terms: Iterable[str]) -> None:
        terms_by_words: dict[tuple[str, ...], str] = {}
        for term in terms:
            if words := _fold_words(term):
                terms_by_words.setdefault(words, " ".join(term.split()))
        self._terms = list(terms_by_words.values())
        self._term_words = set(terms_by_words)
        self._term_lengths = set(map(len, terms_by_words))
        self._features = _build_features(["".join(words) for words in terms_by_words])

    def find_candidates(self, text: str) -> list[str]:
        """The terms that resemble a phrase of `text` which is not itself a term, most similar first."""
        if not self._terms:
            return []
        words = _fold_words(text)
        term_indices = self._locate_terms(words)
        phrases = [
            "".join(words[start:end])
            for start in range(len(words))
            for end in range(start + 1, min(start + MAX_PHRASE_WORDS, len(words)) + 1)
            if term_indices.isdisjoint(range(start, end))
        ]
        features = _build_features(phrases)
        overlaps = (self._features @ features.T).tocoo()
        sizes = self._features.sum(1)[overlaps.row] + features.sum(1)[overlaps.col]
        similarities = np.zeros(len(self._terms))
        np.maximum.at(similarities, overlaps.row, 2 * overlaps.data / sizes)
        ranking = np.argsort(-similarities, kind="stable")
        return [self._terms[index] for index in ranking[similarities[ranking] >= MIN_CANDIDATE_SIMILARITY]]

    def apply_corrections(self, text: str, prompted_text: str) -> str:
        """Replaces each phrase of `text` for which `prompted_text` has a similar term.

        All other differences are ignored, so a prompt can neither insert a term nor remove speech.
        """
        old_words, new_words = _fold_words(text), _fold_words(prompted_text)
        old_matches, new_matches = list(WORD_PATTERN.finditer(text)), list(WORD_PATTERN.finditer(prompted_text))
        term_indices = self._locate_terms(new_words)
        operations = SequenceMatcher(None, old_words, new_words, autojunk=False).get_opcodes()
        for operation, old_start, old_end, new_start, new_end in reversed(operations):
            if operation != "replace":
                continue
            for is_term, group in groupby(reversed(range(new_start, new_end)), key=term_indices.__contains__):
                indices = list(group)
                first, last = indices[-1], indices[0]
                # The adjacent words of a partly recognized term count as matching.
                context = [new_words[index] for index in (first - 1, last + 1) if index in term_indices]
                old_range = range(old_start, old_end)
                if is_term and (phrase := _find_phrase(old_words, old_range, new_words[first : last + 1], context)):
                    correction = prompted_text[new_matches[first].start() : new_matches[last].end()]
                    text = text[: old_matches[phrase[0]].start()] + correction + text[old_matches[phrase[-1]].end() :]
                    old_end = phrase.start
        return text

    def _locate_terms(self, words: tuple[str, ...]) -> set[int]:
        """The indices of the `words` that belong to a term."""
        return {
            index
            for length in self._term_lengths
            for start in range(len(words) - length + 1)
            if words[start : start + length] in self._term_words
            for index in range(start, start + length)
        }


def _fold_words(text: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in WORD_PATTERN.findall(text))


def _find_phrase(words: Sequence[str], indices: range, term_words: Sequence[str], context: list[str]) -> range | None:
    """The part of `indices` whose `words` most resemble `term_words`. None if no part is similar enough."""
    term_key = _build_phonetic_key("".join([*term_words, *context]))

    def compute_similarity(phrase: range) -> float:
        key = _build_phonetic_key("".join([*words[phrase.start : phrase.stop], *context]))
        return SequenceMatcher(None, key, term_key, autojunk=False).ratio()

    lengths = range(1, MAX_PHRASE_WORDS + len(term_words))
    phrases = (indices[offset : offset + length] for offset in range(len(indices)) for length in lengths)
    phrase = max(phrases, key=compute_similarity, default=None)
    return phrase if phrase and compute_similarity(phrase) >= MIN_CORRECTION_SIMILARITY else None


def _build_phonetic_key(phrase: str) -> str:
    letters = unicodedata.normalize("NFD", phrase).replace("ph", "f").translate(HOMOPHONE_TABLE)
    return re.sub(r"(.)\1+", r"\1", letters)


def _build_features(phrases: Sequence[str]) -> csr_array:
    """[phrases, FEATURE_COUNT] indicators of the bigrams of each phonetic key, and of its consonants."""
    columns: list[int] = []
    row_offsets = [0]
    for key in map(_build_phonetic_key, phrases):
        consonants = re.sub("[aeiou]", "", key).upper()
        bigrams = map("".join, [*pairwise(f"^{key}$"), *pairwise(f"<{consonants}>")])
        columns += {crc32(bigram.encode()) % FEATURE_COUNT for bigram in bigrams}
        row_offsets.append(len(columns))
    return csr_array((np.ones(len(columns)), columns, row_offsets), (len(phrases), FEATURE_COUNT))
