"""Selects the words of a lecture's slides that speech recognition is likely to misspell."""

import re
from collections import Counter
from collections.abc import Iterator

from causalchapter.records.slide import Slide
from causalchapter.text.language import UNSPACED_SCRIPT_PATTERN

MAX_TERM_COUNT = 300
MIN_NAME_LENGTH = 4
MIN_ACRONYM_LENGTH = 3
#: Shorter words are mostly common ones, which the speech model knows.
MIN_LONG_WORD_LENGTH = 9
WORD_PATTERN = re.compile(r"\b[^\W\d_]+\b")
ADDRESS_PATTERN = re.compile(r"\S*(://|www\.|@)\S*")


def select_terms(slides: list[Slide]) -> list[str]:
    """Returns acronyms, names and long words, the most frequent first.

    A term must occur twice, or in a heading, so that an OCR error does not reach the transcript.
    """
    counts = Counter[str]()
    spellings: dict[str, str] = {}
    for slide in slides:
        for line in [slide.heading or "", *slide.text.splitlines()]:  # `text` has the heading too.
            line = ADDRESS_PATTERN.sub("", line)
            counts.update(word.casefold() for word in WORD_PATTERN.findall(line))
            for term in _find_distinctive_words(line):
                spellings[term.casefold()] = min(term, spellings.get(term.casefold(), term), key=str.islower)

    lowercase_words = {word for slide in slides for word in WORD_PATTERN.findall(slide.text) if word.islower()}
    terms = []
    for key, count in counts.most_common():
        if count >= 2 and key in spellings:
            if key not in lowercase_words:
                terms.append(spellings[key])
            elif len(key) >= MIN_LONG_WORD_LENGTH:  # It is no name, though it was capitalized somewhere.
                terms.append(key)
    return terms[:MAX_TERM_COUNT]


def _find_distinctive_words(line: str) -> Iterator[str]:
    words = [word for word in WORD_PATTERN.findall(line) if not UNSPACED_SCRIPT_PATTERN.search(word)]
    # In title case or in capitals, a capital letter does not indicate a name.
    is_sentence_case = any(word.islower() and len(word) >= MIN_NAME_LENGTH for word in words)
    for index, word in enumerate(words):
        is_acronym = len(word) >= MIN_ACRONYM_LENGTH and not word[1:].islower() and any(map(str.isupper, word))
        is_name = len(word) >= MIN_NAME_LENGTH and word.istitle() and index > 0 and is_sentence_case
        if is_name or (is_acronym and not line.isupper()):
            yield word
        elif len(word) >= MIN_LONG_WORD_LENGTH:
            yield word.capitalize() if word.isupper() else word
