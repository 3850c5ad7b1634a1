"""Turns the pages that were on the screen into slides: merges build-ups, and sets aside the text that is no slide's."""

import re
from collections import Counter
from dataclasses import replace

from causalchapter.ingest.slides.headings import find_headings
from causalchapter.ingest.slides.line import Line, Page
from causalchapter.records.slide import Slide

#: A page builds on another if it retains this fraction of its characters, and all of its text at the top.
MIN_RETAINED_FRACTION = 0.85
TOP_ZONE_BOTTOM = 0.22
#: A line at one position on this fraction of the slides, and on this many, is a logo, a footer or part of a window.
RECURRING_FRACTION = 0.6
MIN_RECURRING_COUNT = 3
#: Positions are compared on a grid of this many cells for the frame's height.
GRID_SIZE = 25
#: The English controls and notices of Zoom, Teams, Meet, Webex and BigBlueButton.
WINDOW_CONTROL_PATTERN = re.compile(
    r"\b(Unmute|Mute|(Stop|Start) Video|Participants|Share Screen|Reactions|Raise [Hh]and|Leave|Breakout Rooms)\b"
)
WINDOW_NOTICE_PATTERN = re.compile(
    r"(zoom (meeting|webinar|workplace)|microsoft teams|google meet|(cisco )?webex( meetings?)?|recording\W*"
    r"|you are (viewing .*screen|screen sharing|sharing your|presenting).*"
    r"|.*(is|started) (presenting|screen sharing)\W*"
    r"|waiting for (the host|others|people).*|please wait.* host.*|.* is sharing (your screen|a window).*)",
    re.IGNORECASE,
)
#: No channel of a conferencing window's background exceeds this.
MAX_WINDOW_LEVEL = 75


def build_slides(pages: list[Page]) -> list[Slide]:
    """`pages` are in order of time. Only the first slide has the recurring lines in its text."""
    pages = _merge_build_ups([replace(page, lines=_remove_window_lines(page.lines)) for page in pages])
    recurring_lines = _find_recurring_lines(pages)
    own_lines = [[line for line in page.lines if line not in recurring_lines] for page in pages]
    slides: list[Slide] = []
    for page, lines, heading in zip(pages, own_lines, find_headings(own_lines), strict=True):
        if any(line.letter_count for line in lines):  # A clock or a timecode alone is no slide.
            texts = [line.text for line in (lines if slides else page.lines)]
            slides.append(Slide(page.start_s, page.end_s, heading.text if heading else None, "\n".join(texts)))
    return slides


def _remove_window_lines(lines: list[Line]) -> list[Line]:
    """In a conferencing window, the controls and the participants' names are on the window's dark background."""
    controls = [line for line in lines if max(line.background) <= MAX_WINDOW_LEVEL and _count_controls(line)]
    lines = [line for line in lines if not (WINDOW_NOTICE_PATTERN.fullmatch(line.text) and line.font_size < 0.06)]
    if sum(map(_count_controls, controls)) < 2:
        return lines
    # A shared slide may be dark too, but is not neutral gray.
    return [line for line in lines if line not in controls and not _is_dark_gray(line)]


def _count_controls(line: Line) -> int:
    return len(WINDOW_CONTROL_PATTERN.findall(line.text)) if line.font_size < 0.04 else 0


def _is_dark_gray(line: Line) -> bool:
    return max(line.background) <= MAX_WINDOW_LEVEL and max(line.background) - min(line.background) < 12


def _merge_build_ups(pages: list[Page]) -> list[Page]:
    """The lecturer may also step back through a build-up."""
    merged: list[Page] = []
    for page in pages:
        last = merged[-1] if merged and merged[-1].end_s == page.start_s else None
        if last and _is_contained(last, page):
            merged[-1] = replace(page, start_s=last.start_s)
        elif last and _is_contained(page, last):
            merged[-1] = replace(last, end_s=page.end_s)
        elif page.lines:
            merged.append(page)
    return merged


def _is_contained(page: Page, other: Page) -> bool:
    """Whether `other` shows the lines of `page`, each at the same height."""
    missing_lines = [
        line
        for line in page.lines
        if line.key not in "".join(candidate.key for candidate in other.lines if candidate.is_in_row_of(line))
    ]
    top_keys, other_top_keys = (_list_top_keys(candidate.lines) for candidate in (page, other))
    missing_length, length = (sum(line.letter_count for line in lines) for lines in (missing_lines, page.lines))
    return (
        missing_length < (1 - MIN_RETAINED_FRACTION) * length
        and top_keys == other_top_keys[: len(top_keys)]
        and bool(top_keys) == bool(other_top_keys)
    )


def _list_top_keys(lines: list[Line]) -> list[str]:
    return [line.key for line in lines if line.top < TOP_ZONE_BOTTOM and line.letter_count > 2]


def _list_distinct_pages(pages: list[Page]) -> list[Page]:
    """A slide counts once, however often the recording cuts back to it, and in whichever state."""
    pages_by_keys = {frozenset(line.key for line in page.lines): page for page in pages}
    return [page for keys, page in pages_by_keys.items() if not any(keys < other for other in pages_by_keys)]


def _find_recurring_lines(pages: list[Page]) -> set[Line]:
    """Digits are ignored in small lines, because a footer may include the slide's number."""

    def get_cell(line: Line, row_offset: int = 0) -> tuple[str, int]:
        text = re.sub(r"\d", "", line.key) if line.top > 0.85 or line.font_size < 0.03 else line.key
        return text, round(GRID_SIZE * line.bottom) + row_offset

    distinct_pages = _list_distinct_pages(pages)
    page_counts = Counter[tuple[str, int]]()
    for page in distinct_pages:
        page_counts.update({get_cell(line, offset) for line in page.lines for offset in (-1, 0, 1)})
    min_count = max(MIN_RECURRING_COUNT, RECURRING_FRACTION * len(distinct_pages))
    return {line for page in pages for line in page.lines if page_counts[get_cell(line)] >= min_count}
