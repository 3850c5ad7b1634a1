"""Timed text, and the adjustments that platforms' rules require of it."""

import textwrap
import unicodedata
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate, batched, pairwise
from typing import NamedTuple

CAPTION_LINE_LENGTH = 42
CAPTION_LINE_COUNT = 2


class Cue(NamedTuple):
    start_s: float
    end_s: float
    text: str


@dataclass(frozen=True)
class AdjustedCues:
    """Chapters with the changes that rules have made to them so far."""

    cues: list[Cue]
    changes: list[str] = field(default_factory=list)

    def transform_titles(self, transform: Callable[[str], str], change: str) -> "AdjustedCues":
        cues = [cue._replace(text=transform(cue.text)) for cue in self.cues]
        return self if cues == self.cues else AdjustedCues(cues, [*self.changes, change])

    def truncate_titles(self, max_length: int, change: str) -> "AdjustedCues":
        return self.transform_titles(lambda title: _truncate_text(title, max_length), change)

    def merge_short_chapters(self, min_duration_s: int) -> "AdjustedCues":
        """Rounds the times down to whole seconds. A merged chapter takes the title of its longest part."""
        rounded_cues = [Cue(int(cue.start_s), int(cue.end_s), cue.text) for cue in self.cues]
        cues = [
            Cue(group[0].start_s, group[-1].end_s, max(group, key=lambda cue: cue.end_s - cue.start_s).text)
            for group in _group_short_cues(rounded_cues, min_duration_s)
        ]
        if len(cues) == len(self.cues):
            return AdjustedCues(cues, self.changes)
        return AdjustedCues(cues, [*self.changes, f"chapters under {min_duration_s} s were merged"])


def split_caption(sentence: Cue) -> list[Cue]:
    """Returns cues that fit a player's caption area. Each lasts in proportion to its length."""
    texts = ["\n".join(lines) for lines in batched(_wrap_evenly(sentence.text), CAPTION_LINE_COUNT)]
    offsets = list(accumulate(map(len, texts), initial=0))
    seconds_per_character = (sentence.end_s - sentence.start_s) / max(1, offsets[-1])
    times_s = [sentence.start_s + offset * seconds_per_character for offset in offsets]
    return [Cue(start_s, end_s, text) for (start_s, end_s), text in zip(pairwise(times_s), texts, strict=True)]


def _group_short_cues(cues: list[Cue], min_duration_s: int) -> list[list[Cue]]:
    """Consecutive short cues form a group once they total `min_duration_s`. A remainder joins the previous group.

    A cue that is long enough therefore keeps its start, unless only a remainder precedes it.
    """
    groups: list[list[Cue]] = []
    remainder: list[Cue] = []
    for cue in cues:
        if groups and cue.end_s - cue.start_s >= min_duration_s:
            groups[-1] += remainder
            remainder = []
        remainder.append(cue)
        if cue.end_s - remainder[0].start_s >= min_duration_s:
            groups.append(remainder)
            remainder = []
    return [*groups[:-1], groups[-1] + remainder] if groups else [remainder]


def _wrap_evenly(text: str) -> list[str]:
    """Uses the smallest width that needs no more cues than the maximum width, so that no cue holds a single word."""

    def wrap_text(width: int) -> list[str]:
        return textwrap.wrap(text, width, break_on_hyphens=False)

    is_wide = not text.isascii() and any(unicodedata.east_asian_width(character) == "W" for character in text)
    max_width = CAPTION_LINE_LENGTH // 2 if is_wide else CAPTION_LINE_LENGTH
    lines = wrap_text(max_width)
    if len(lines) <= 1:
        return lines
    max_line_count = len(lines) + -len(lines) % CAPTION_LINE_COUNT
    min_width = 1 if is_wide else min(max_width, max(map(len, text.split())))
    widths = range(min_width, max_width + 1)
    return wrap_text(widths[bisect_left(widths, True, key=lambda width: len(wrap_text(width)) <= max_line_count)])


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1].rstrip()}…"
