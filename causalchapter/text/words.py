"""Splits text in any script into words."""

import re
from itertools import pairwise

from causalchapter.text.language import UNSPACED_SCRIPT_PATTERN

SEPARATOR_PATTERN = re.compile(r"[\s!-&(-,./:-@\[-`{-~¡¿«»“”„…–—、。，！？：；「」（）،؟।]+")


def split_words(text: str) -> list[str]:
    """In a script without spaces, each character bigram counts as a word."""
    words = []
    for token in filter(None, SEPARATOR_PATTERN.split(text)):
        if len(token) > 2 and UNSPACED_SCRIPT_PATTERN.search(token):
            words += [first + second for first, second in pairwise(token)]
        else:
            words.append(token)
    return words
