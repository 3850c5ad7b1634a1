"""The right outline of the example on hash tables."""

import re

HASHING_STARTS = [0, 67.86, 130.14, 191.54]
HASHING_TITLES = ["Finding Things", "Hash Functions", "Collisions", "Resizing the Table"]
#: The first words of each chapter after the first.
OPENING_WORDS = [
    "So let's turn to the first big idea",
    "Now I want to move on to collisions",
    "Our last topic for today",
]


def write_hashing_outline(prompt, **properties):
    """For the part of the lecture that `prompt` holds. Each chapter needs the previous one."""
    chapters = [{"line": 1, "title": HASHING_TITLES[0], "prerequisites": [], **properties}]
    for words, title in zip(OPENING_WORDS, HASHING_TITLES[1:], strict=True):
        if match := re.search(rf"^(\d+) {words}", prompt, re.MULTILINE):
            chapters.append({"line": int(match[1]), "title": title, "prerequisites": [len(chapters)], **properties})
    return chapters
