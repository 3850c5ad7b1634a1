"""Reads a recording's slides from its sampled frames."""

import re
from collections.abc import Iterator

import av
import numpy as np
from PIL import Image

from causalchapter.ingest.media.container import Recording
from causalchapter.ingest.media.slides import extract_changed_frames
from causalchapter.ingest.slides.deck import build_slides
from causalchapter.ingest.slides.line import Page
from causalchapter.ingest.slides.line_reader import LineReader
from causalchapter.ingest.slides.ocr import Box
from causalchapter.ingest.slides.stills import Still, StillTracker
from causalchapter.records.media import Frame
from causalchapter.records.slide import Slide

#: Larger frames are reduced to this many pixels on their shorter side.
MAX_FRAME_SIDE = 1080
#: A recording may use this many steps of the recognizer, and this many more for each of its seconds. That is about
#: twice what a dense deck needs. It bounds the time for a screen that changes constantly, as in live coding.
INITIAL_STEP_BUDGET = 10_000
STEP_BUDGET_PER_SECOND = 15
#: Pixels within this many gray levels of the frame's corner are margin, which the detector need not see.
MARGIN_TOLERANCE = 16
#: The recognizer knows these two letters of Vietnamese, but confidently omits most of its other accented vowels.
VIETNAMESE_PATTERN = re.compile("[ươ]")


class SlideReader:
    def __init__(self) -> None:
        self._tracker = StillTracker()
        self._line_reader = LineReader()
        self._pages: list[Page] = []
        #: None until a recording has been read to its end.
        self.slides: list[Slide] | None = None

    def extract_frames(self, recording: Recording) -> Iterator[Frame]:
        """Yields the frames that show new content, and reads the slides in the same pass over `recording`."""
        yield from extract_changed_frames(recording, self._observe_frame)
        self._read_still(self._tracker.finish(recording.demuxed_end_s))
        lines = {line for page in self._pages for line in page.lines}
        is_vietnamese = sum(bool(VIETNAMESE_PATTERN.search(line.text)) for line in lines) > len(lines) / 10
        is_supported = self._line_reader.is_script_supported and not is_vietnamese
        self.slides = build_slides(self._pages) if is_supported else []

    def _observe_frame(self, time_s: float, frame: av.VideoFrame) -> None:
        self._read_still(self._tracker.observe_frame(time_s, frame))

    def _read_still(self, still: Still | None) -> None:
        if still is None or still.end_s <= still.start_s:
            return
        is_over_budget = self._line_reader.step_count > INITIAL_STEP_BUDGET + STEP_BUDGET_PER_SECOND * still.end_s
        if is_over_budget and still.is_transient:
            return
        image = _convert_frame(still.latest.frame)
        lines = self._line_reader.read_lines(image, find_content_region(image), prominent_only=is_over_budget)
        self._pages.append(Page(still.start_s, still.end_s, lines))


def _convert_frame(frame: av.VideoFrame) -> Image.Image:
    scale = min(1, MAX_FRAME_SIDE / min(frame.width, frame.height))
    resized = frame.reformat(round(scale * frame.width), round(scale * frame.height), "rgb24", threads=1)
    return Image.fromarray(resized.to_ndarray()).rotate(frame.rotation, expand=True)


def find_content_region(image: Image.Image) -> Box:
    """Returns `image`'s box without its black bars or its empty margins."""
    factor = 4
    pixels = np.asarray(image.reduce(factor).convert("L")).astype(np.int16)
    is_content = np.abs(pixels - pixels[0, 0]) > MARGIN_TOLERANCE
    left, top, right, bottom = Image.fromarray(is_content).getbbox() or (0, 0, 1, 1)
    padding = image.height // 40
    return (
        max(0, factor * left - padding),
        max(0, factor * top - padding),
        min(image.width, factor * right + padding),
        min(image.height, factor * bottom + padding),
    )
