"""Numbers a transcript's lines, and splits a long one into overlapping windows that each fit a prompt."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise

import numpy as np

from causalchapter.outline.prompts import escape_text
from causalchapter.records.slide import Slide
from causalchapter.records.transcript import Unit

#: Each line's number costs several tokens, so a sentence joins a line that is shorter than this...
MIN_LINE_BYTES = 110
#: ...unless the segmenter ranks it in this top fraction of the possible starts.
LIKELY_START_FRACTION = 0.15
#: The time is shown this often, so that the model can judge the chapters' lengths.
TIME_MARK_INTERVAL_S = 300
#: A slide belongs to a line that starts up to this long after it appears.
SLIDE_LEAD_S = 3.0
#: The fraction of a window that it shares with the next.
OVERLAP_FRACTION = 0.1


@dataclass(frozen=True)
class Line:
    start_s: float
    text: str
    #: The segmenter's probability that a chapter starts at this line.
    boundary_score: float
    #: The heading of a slide that appears during this line.
    heading: str | None = None


@dataclass(frozen=True)
class Window:
    lines: list[Line]
    end_s: float
    #: Its chapters count if they start in this range, which ends in the middle of each overlap.
    owned_start_s: float
    owned_end_s: float

    @property
    def start_s(self) -> float:
        return self.lines[0].start_s

    def format_lines(self) -> list[str]:
        texts = []
        last_mark = 0
        for number, line in enumerate(self.lines, 1):
            mark = int((line.start_s - self.start_s) // TIME_MARK_INTERVAL_S)
            if mark > last_mark:
                texts.append(f"({mark * TIME_MARK_INTERVAL_S // 60} min)")
                last_mark = mark
            if line.heading:
                texts.append(f"(slide: {line.heading})")
            texts.append(f"{number} {line.text}")
        return texts


def build_lines(units: list[Unit], slides: Sequence[Slide] = ()) -> list[Line]:
    likely_score = np.quantile([unit.boundary_score for unit in units], 1 - LIKELY_START_FRACTION)
    lines: list[Line] = []
    for unit in units:
        text = escape_text(unit.text)
        if lines and len(lines[-1].text.encode()) < MIN_LINE_BYTES and unit.boundary_score <= likely_score:
            lines[-1] = replace(lines[-1], text=f"{lines[-1].text} {text}")
        else:
            lines.append(Line(unit.start_s, text, unit.boundary_score))
    starts = [line.start_s for line in lines]
    for heading, group in groupby((slide for slide in slides if slide.heading), lambda slide: slide.heading or ""):
        index = max(0, bisect_right(starts, next(group).start_s + SLIDE_LEAD_S) - 1)
        lines[index] = replace(lines[index], heading=escape_text(heading))
    return lines


def split_into_windows(
    lines: list[Line], duration_s: float, token_limit: int, count_tokens: Callable[[str], int]
) -> list[Window]:
    """The fewest windows of equal size that each have at most about `token_limit` tokens."""
    offsets = [0, *accumulate(count_tokens(f"{len(lines)} {line.text}{line.heading or ''}\n") for line in lines)]
    stride_fraction = 1 - OVERLAP_FRACTION
    window_count = 1 + max(0, math.ceil((offsets[-1] / token_limit - 1) / stride_fraction))
    window_tokens = offsets[-1] / (1 + (window_count - 1) * stride_fraction)

    firsts = sorted({bisect_left(offsets, index * stride_fraction * window_tokens) for index in range(window_count)})
    firsts = [first for first in firsts if first < len(lines)]
    stops = [
        max(next_first, bisect_left(offsets, offsets[first] + window_tokens) - 1)
        for first, next_first in pairwise(firsts)
    ]
    stops.append(len(lines))
    times = [*(line.start_s for line in lines), duration_s]
    seams = [(times[next_first] + times[stop]) / 2 for next_first, stop in zip(firsts[1:], stops, strict=False)]
    owned_ranges = pairwise([0.0, *seams, math.inf])
    return [
        Window(lines[first:stop], times[stop], *owned_range)
        for first, stop, owned_range in zip(firsts, stops, owned_ranges, strict=True)
    ]
