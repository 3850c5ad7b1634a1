"""The start and the title of one existing chapter."""

import re
from dataclasses import dataclass

UNTITLED_PATTERN = re.compile(r"<Untitled Chapter \d+>", re.IGNORECASE)


@dataclass(frozen=True)
class Label:
    start_s: float
    title: str | None
    #: The position in the source file for error messages, such as "line 4".
    location: str


def make_label(start_s: float, title: str | None, location: str) -> Label:
    title = " ".join((title or "").split())
    if not title or UNTITLED_PATTERN.fullmatch(title):
        return Label(start_s, None, location)
    return Label(start_s, title, location)
