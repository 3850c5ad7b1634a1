"""An SVG with a timeline of the predicted and reference chapters of each video."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, tostring

from causalchapter.metrics.pairs import EvaluationPair
from causalchapter.metrics.svg import add_element, create_svg
from causalchapter.records.chapter import Chapter
from causalchapter.text.timestamps import format_hms

MAX_VIDEO_COUNT = 200
TIMELINE_WIDTH = 1000
MARGIN = 20
ROW_HEIGHT = 58
BAR_HEIGHT = 13
REFERENCE_COLOR = "#56657a"
PREDICTED_COLOR = "#e08a2e"


def render_timelines(pairs: Sequence[EvaluationPair]) -> bytes:
    """Render at most MAX_VIDEO_COUNT evenly spaced `pairs`. Each chapter's title is its tooltip."""
    stride = 1 + (len(pairs) - 1) // MAX_VIDEO_COUNT
    sampled_pairs = pairs[::stride]
    svg = create_svg(TIMELINE_WIDTH + 2 * MARGIN, ROW_HEIGHT * (len(sampled_pairs) + 1))
    add_element(svg, "text", "■ true", x=MARGIN, y=24, fill=REFERENCE_COLOR)
    add_element(svg, "text", "■ predicted", x=MARGIN + 60, y=24, fill=PREDICTED_COLOR)
    for row, pair in enumerate(sampled_pairs, 1):
        top = row * ROW_HEIGHT
        pixels_per_second = TIMELINE_WIDTH / pair.duration_s
        note = "" if pair.predicted else ", no prediction"
        add_element(svg, "text", f"{pair.video_id} ({format_hms(pair.duration_s)}{note})", x=MARGIN, y=top)
        _add_bars(svg, pair.reference, pixels_per_second, top + 6, REFERENCE_COLOR)
        _add_bars(svg, pair.predicted, pixels_per_second, top + 8 + BAR_HEIGHT, PREDICTED_COLOR)
    return tostring(svg, "utf-8")


def _add_bars(svg: Element, chapters: list[Chapter], pixels_per_second: float, top: int, color: str) -> None:
    for chapter in chapters:
        left = MARGIN + chapter.start_s * pixels_per_second
        width = max(1, (chapter.end_s - chapter.start_s) * pixels_per_second - 3)
        bar = add_element(
            svg, "rect", x=f"{left:.1f}", y=top, width=f"{width:.1f}", height=BAR_HEIGHT, rx=2, fill=color
        )
        add_element(bar, "title", f"{format_hms(chapter.start_s)} {chapter.title or ''}")
