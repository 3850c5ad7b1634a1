"""Finds each page's heading, from the layout of its lines and from the headings of the lecture's other pages."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from causalchapter.ingest.slides.line import Line
from causalchapter.text.language import UNSPACED_SCRIPT_PATTERN

#: Sizes and positions are fractions of the frame's height.
MIN_FONT_SIZE = 0.028
MIN_CENTERED_FONT_SIZE = 0.045
#: A heading starts above this, except on a title slide or a divider, which have few lines.
HEADING_ZONE_BOTTOM = 0.3
MAX_DIVIDER_LINE_COUNT = 10
MAX_LINE_COUNT = 3
MAX_LENGTH = 140
MIN_CONFIDENCE = 0.85
#: Measured sizes of one font differ by less than this ratio.
SAME_SIZE_RATIO = 1.13
#: Two colors are distinct beyond this Euclidean distance.
COLOR_DISTANCE = 90
#: The same, apart from brightness. At a low resolution, only its tint separates dark blue text from black.
TINT_DISTANCE = 20
#: The gap between two lines of one heading is at most this many font sizes.
MAX_LINE_GAP = 0.7
#: Text at the position and size of this many distinct headings is a heading too.
MIN_TEMPLATE_COUNT = 2
#: That applies only if this fraction of the pages has a heading.
MIN_HEADED_FRACTION = 0.3
#: A line below this is a footnote.
FOOTNOTE_TOP = 0.9
#: Three letters, two capitals or an ideograph. A formula has none of these.
WORD_PATTERN = re.compile(rf"[^\W\d_]{{3}}|[A-Z]{{2}}|{UNSPACED_SCRIPT_PATTERN.pattern}")
BULLET_PATTERN = re.compile(r"[•·●○◦■□▪►▶➢➤✓*–—-]")


@dataclass(frozen=True)
class TextBlock:
    """Consecutive lines in one style."""

    lines: list[Line]

    @property
    def font_size(self) -> float:
        return median(line.font_size for line in self.lines)

    @property
    def text(self) -> str:
        text = self.lines[0].text
        for line in self.lines[1:]:
            needs_no_space = UNSPACED_SCRIPT_PATTERN.match(line.text) or re.search(r"\w-$", text)
            text += line.text if needs_no_space else f" {line.text}"
        return text


def find_headings(pages: list[list[Line]]) -> list[TextBlock | None]:
    """Each page is a list of lines in reading order, without those of the template and the window."""
    page_blocks = [_group_blocks(_join_fragments(lines)) for lines in pages]
    body_size = _compute_median_size([line for blocks in page_blocks for block in blocks[1:] for line in block.lines])
    headings = [_find_top_heading(blocks, body_size) for blocks in page_blocks]
    examples = list({heading.text: heading for heading in headings if heading}.values())
    if sum(heading is not None for heading in headings) < MIN_HEADED_FRACTION * len(pages):
        examples = []
    return [
        _find_heading_by_position(blocks, examples) or heading or _find_centered_heading(blocks)
        for blocks, heading in zip(page_blocks, headings, strict=True)
    ]


def _join_fragments(lines: list[Line]) -> list[Line]:
    """The detector splits a line at a wide space."""
    joined: list[Line] = []
    for line in lines:
        last = joined[-1] if joined else None
        if (
            last
            and line.is_in_row_of(last)
            and line.left - last.right < last.font_size
            and _is_same_size(last, line, 1.4)
        ):
            top, bottom = min(last.top, line.top), max(last.bottom, line.bottom)
            joined[-1] = replace(last, text=f"{last.text} {line.text}", top=top, right=line.right, bottom=bottom)
        else:
            joined.append(line)
    return joined


def _group_blocks(lines: list[Line]) -> list[TextBlock]:
    blocks: list[TextBlock] = []
    for line in lines:
        if block := next((block for block in blocks if _is_next_line(block.lines[-1], line)), None):
            block.lines.append(line)
        else:
            blocks.append(TextBlock([line]))
    return blocks


def _is_next_line(line: Line, following: Line) -> bool:
    size = line.font_size
    left_offset, right_offset = following.left - line.left, following.right - line.right
    return (
        -size / 4 < following.top - line.bottom < MAX_LINE_GAP * size
        and min(abs(left_offset), abs(right_offset), abs(left_offset + right_offset) / 2) < size / 2
        and _is_same_size(line, following)
        and _has_same_colors(line, following)
        and not BULLET_PATTERN.match(following.text)
    )


def _find_top_heading(blocks: list[TextBlock], lecture_body_size: float) -> TextBlock | None:
    """Returns the first block that differs from the text below it, and is no smaller than the lecture's body text."""
    for block in _list_top_candidates(blocks):
        first_line = block.lines[0]
        body = [line for other in blocks for line in other.lines if block.lines[-1].bottom < line.top < FOOTNOTE_TOP]
        if body:
            size_ratio = block.font_size / max(lecture_body_size, _compute_median_size(body))
            has_own_colors = not any(
                _has_same_colors(first_line, line) and _has_same_tint(first_line, line) for line in body[:3]
            )
            is_distinct = size_ratio > (1 / SAME_SIZE_RATIO if has_own_colors else SAME_SIZE_RATIO)
        else:
            is_large = block.font_size >= max(MIN_CENTERED_FONT_SIZE, lecture_body_size)
            is_distinct = is_large and not block.text.endswith(".")
        if is_distinct and not _is_above_title(block, blocks):
            return block
    return None


def _is_above_title(block: TextBlock, blocks: list[TextBlock]) -> bool:
    """On a title slide, the name of the course may be above the far larger title."""
    return any(
        other.font_size > 1.5 * block.font_size and other.lines[0].top < 0.55 and other.lines[0].letter_count > 7
        for other in blocks
    )


def _find_heading_by_position(blocks: list[TextBlock], examples: list[TextBlock]) -> TextBlock | None:
    """Returns the block that matches the most of the lecture's other headings."""

    def count_matches(block: TextBlock) -> int:
        line = block.lines[0]
        return sum(
            abs(example.lines[0].top - line.top) < 0.7 * line.font_size
            and _is_same_size(example, block, 1.25)
            and _has_same_colors(example.lines[0], line)
            for example in examples
            if example.text != block.text
        )

    block = max(_list_top_candidates(blocks), key=count_matches, default=None)
    return block if block and count_matches(block) >= max(MIN_TEMPLATE_COUNT, len(examples) / 4) else None


def _find_centered_heading(blocks: list[TextBlock]) -> TextBlock | None:
    """Returns the largest text of a title slide or a divider."""
    if not 0 < sum(len(block.lines) for block in blocks) <= MAX_DIVIDER_LINE_COUNT:
        return None
    largest = max(blocks, key=lambda block: block.font_size)
    has_peer = any(_is_same_size(largest, block) for block in blocks if block is not largest and len(block.text) > 3)
    is_large = largest.font_size >= MIN_CENTERED_FONT_SIZE and largest.lines[0].top < 0.75
    return largest if is_large and not has_peer and _is_heading_text(largest) and largest.text[-1] != "." else None


def _list_top_candidates(blocks: list[TextBlock]) -> Iterator[TextBlock]:
    """Yields the blocks that have no text of their size above them, and that could be headings."""
    for index, block in enumerate(blocks):
        line = block.lines[0]
        above = (other for other in blocks[:index] if not other.lines[0].is_in_row_of(line))
        is_first = not any(
            SAME_SIZE_RATIO * other.font_size > block.font_size and other.lines[0].letter_count > 4 for other in above
        )
        if line.top < HEADING_ZONE_BOTTOM and is_first and _is_heading_text(block):
            yield block


def _is_heading_text(block: TextBlock) -> bool:
    return (
        block.font_size >= MIN_FONT_SIZE
        and len(block.lines) <= MAX_LINE_COUNT
        and len(block.text) <= MAX_LENGTH
        and WORD_PATTERN.search(block.text) is not None
        and min(line.confidence for line in block.lines) >= MIN_CONFIDENCE
        and not BULLET_PATTERN.match(block.text)
    )


def _compute_median_size(lines: list[Line]) -> float:
    """The font size of the median character, or 0 if there is none."""
    if not lines:
        return 0
    return float(np.median(np.repeat([line.font_size for line in lines], [len(line.text) for line in lines])))


def _is_same_size(first: Line | TextBlock, second: Line | TextBlock, max_ratio: float = SAME_SIZE_RATIO) -> bool:
    return 1 / max_ratio < first.font_size / second.font_size < max_ratio


def _has_same_tint(first: Line, second: Line) -> bool:
    difference = np.subtract(first.color, second.color)
    return bool(np.linalg.norm(difference - difference.mean()) < TINT_DISTANCE)


def _has_same_colors(first: Line, second: Line) -> bool:
    return max(math.dist(first.color, second.color), math.dist(first.background, second.background)) < COLOR_DISTANCE
