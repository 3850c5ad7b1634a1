"""Converts a title to sentence case or title case. The lecture itself shows which of its words are names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal

type TitleCase = Literal["sentence", "title"]

#: An identifier with an underscore is not matched, so it keeps its case.
WORD_PATTERN = re.compile(r"\b[^\W\d_][^\W_]*\b")
#: The English words that title case leaves in lower case.
MINOR_WORDS = frozenset(
    "a an and as at but by for from in into nor of on onto or per the to v versus via vs with".split()  # noqa: SIM905
)
#: In another language, a word of at most this many letters is a minor word.
MAX_MINOR_WORD_LETTERS = 3
NOUN_CAPITALIZING_LANGUAGES = ("de", "lb")
#: A letter that stands alone is a symbol, and keeps its case.
SYMBOLS = frozenset("bcdefghijklmnopqrstuvwxyz")
#: A word within a longer one, such as the "s" of "Euler's", follows one of these.
APOSTROPHES = "'’"


def detect_case(titles: Iterable[str]) -> TitleCase | None:
    """The case of most English `titles`, or None if none has a word that shows it."""
    votes = Counter[TitleCase]()
    for title in titles:
        if words := [word for word in _find_words(title)[1:] if word.lower() not in MINOR_WORDS and len(word) > 3]:
            votes["title" if all(not word.islower() for word in words) else "sentence"] += 1
    # A title in sentence case that holds only names looks like one in title case, so a tie goes to sentence case.
    if not votes:
        return None
    return "title" if votes["title"] > votes["sentence"] else "sentence"


class Speller:
    """How one lecture spells its words. A sentence's first word is capitalized anyway, and so shows nothing."""

    def __init__(self, sentences: Iterable[str], glossary: Sequence[str], language: str) -> None:
        self._language = language
        self._spellings: defaultdict[tuple[str, ...], Counter[tuple[str, ...]]] = defaultdict(Counter)
        for sentence in sentences:
            words = [] if sentence.isupper() else _find_words(sentence)
            inner_words = words[1:] if words and words[0].istitle() else words
            for phrase in (*zip(inner_words), *pairwise(inner_words)):
                self._spellings[tuple(map(str.lower, phrase))][phrase] += 1
        self._terms = {term.lower(): term for term in sorted(glossary, key=len, reverse=True)}

    def apply_case(self, title: str, case: TitleCase) -> str:
        matches = _find_word_matches(title)
        words = [match[0] for match in matches]
        has_own_case = not title.isupper() and detect_case([title]) != "title"
        parts = list(title)
        for index, match in enumerate(matches):
            word = self._spell_word(words, index, has_own_case, title.isupper())
            is_first = not any(map(str.isalnum, title[: match.start()]))
            starts_clause = title[: match.start()].rstrip().endswith((":", "?", "—"))
            is_major = starts_clause or (len(word) > 1 and not self._is_minor(word)) or match is matches[-1]
            if word.islower() and (is_first or (case == "title" and is_major and word not in SYMBOLS)):
                word = word.capitalize()
            parts[match.start() : match.end()] = [word, *[""] * (len(match[0]) - 1)]
        return self._apply_glossary("".join(parts))

    def _spell_word(self, words: list[str], index: int, has_own_case: bool, is_upper: bool) -> str:
        """The word at `index` as a sentence would have it. Only a title that `has_own_case` shows which are names."""
        word = words[index]
        is_plain = word.istitle() or word.islower() or is_upper
        is_symbol = len(word) == 1 and not is_upper and (word.lower() != "a" or index == len(words) - 1)
        if is_symbol or not is_plain:
            return word
        if self._language == "en" and word.lower() in MINOR_WORDS:
            return word.lower()
        # A neighbor tells "New York" from "new idea".
        pair_starts = range(max(0, index - 1), min(index + 1, len(words) - 1))
        pairs = ((self._get_spelling(words[start : start + 2]), index - start) for start in pair_starts)
        pair_spellings = sorted((pair[offset] for pair, offset in pairs if pair), key=str.islower)
        if pair_spellings:
            return pair_spellings[0]
        if self._language in NOUN_CAPITALIZING_LANGUAGES and not is_upper:
            return word  # The noun "Leben" stays, even if the lecture has only the verb.
        if spelling := self._get_spelling([word]):
            return spelling[0]
        if (singular := self._get_spelling([word[:-1]])) and word[-1] in "sS":
            return f"{singular[0]}s"
        if self._language in NOUN_CAPITALIZING_LANGUAGES:
            return word.capitalize()
        return word if has_own_case else word.lower()

    def _get_spelling(self, words: Sequence[str]) -> tuple[str, ...] | None:
        spellings = self._spellings.get(tuple(map(str.lower, words)))
        return spellings.most_common(1)[0][0] if spellings else None

    def _is_minor(self, word: str) -> bool:
        return word in MINOR_WORDS if self._language == "en" else len(word) <= MAX_MINOR_WORD_LETTERS

    def _apply_glossary(self, title: str) -> str:
        terms = [re.escape(term) for term in self._terms if term in title.lower()]
        if not terms:
            return title

        def spell_term(match: re.Match[str]) -> str:
            term = self._terms.get(match[0].lower(), match[0])
            return match[0] if term.islower() else term  # A term in lower case is an ordinary word.

        return re.sub(rf"(?<!\w)(?:{'|'.join(terms)})(?!\w)", spell_term, title, flags=re.IGNORECASE)


def _find_word_matches(text: str) -> list[re.Match[str]]:
    """Omits what follows the apostrophe of a word, as in "Euler's"."""
    return [
        match
        for match in WORD_PATTERN.finditer(text)
        if not re.search(rf"\w[{APOSTROPHES}]$", text[max(0, match.start() - 2) : match.start()])
    ]


def _find_words(text: str) -> list[str]:
    return [match[0] for match in _find_word_matches(text)]
