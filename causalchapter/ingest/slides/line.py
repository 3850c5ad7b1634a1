"""A line of text on the screen, and the lines of one still."""

import re
from dataclasses import dataclass
from typing import Self

from causalchapter.text.language import UNSPACED_SCRIPT_PATTERN

type Color = tuple[int, int, int]

#: Heights of glyph parts, as fractions of the font size.
X_HEIGHT = 0.53
ASCENDER_HEIGHT = 0.73
IDEOGRAPH_HEIGHT = 0.92
#: A line's box extends below the baseline by this fraction of its height above it.
DESCENT_RATIO = 0.27
X_HEIGHT_ONLY_PATTERN = re.compile(r"[acegijmnopqrsuvwxyz\s.,:;=+-]+")


@dataclass(frozen=True)
class Line:
    """Coordinates bound the glyphs, and are in units of the frame's height."""

    text: str
    confidence: float
    left: float
    top: float
    right: float
    bottom: float
    color: Color
    background: Color

    @property
    def font_size(self) -> float:
        """Unlike the height of the glyphs, it is the same for "name" and "Typing"."""
        ascent = (self.bottom - self.top) / (1 + DESCENT_RATIO)
        if UNSPACED_SCRIPT_PATTERN.search(self.text):
            return ascent / IDEOGRAPH_HEIGHT
        return ascent / (X_HEIGHT if X_HEIGHT_ONLY_PATTERN.fullmatch(self.text) else ASCENDER_HEIGHT)

    @property
    def key(self) -> str:
        """The text without what varies between two readings: case, spaces and punctuation."""
        return "".join(filter(str.isalnum, self.text.casefold()))

    @property
    def letter_count(self) -> int:
        return sum(map(str.isalpha, self.text))

    def is_in_row_of(self, other: Self) -> bool:
        overlap = min(self.bottom, other.bottom) - max(self.top, other.top)
        return overlap > min(self.bottom - self.top, other.bottom - other.top) / 2


@dataclass(frozen=True)
class Page:
    """The lines that were on the screen from `start_s` to `end_s`."""

    start_s: float
    end_s: float
    lines: list[Line]


def sort_lines(lines: list[Line]) -> list[Line]:
    """Orders rows from top to bottom, and each row from left to right."""
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.top):
        if rows and line.is_in_row_of(rows[-1][0]):
            rows[-1].append(line)
        else:
            rows.append([line])
    return [line for row in rows for line in sorted(row, key=lambda line: line.left)]
