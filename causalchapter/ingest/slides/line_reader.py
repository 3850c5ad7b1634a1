"""Reads the lines of a lecture's stills with as little OCR as possible."""

import math
import re
from collections import deque
from dataclasses import dataclass

import numpy as np
from PIL import Image

from causalchapter.ingest.slides.glyphs import Glyphs, measure_glyphs
from causalchapter.ingest.slides.line import Line, sort_lines
from causalchapter.ingest.slides.ocr import Box, detect_lines, recognize_line

#: The detector sees the frame at this height, in pixels.
DETECTION_HEIGHT = 256
#: Glyphs below this fraction of the frame's height are illegible.
MIN_GLYPH_HEIGHT = 0.016
#: A narrower line has at most three characters, as the labels in a diagram do.
MIN_ASPECT_RATIO = 1.8
MIN_CONFIDENCE = 0.8
#: A line with fewer characters for its width has lost those that the recognizer does not know. Ideographs have one.
MIN_CHARACTERS_PER_SQUARE = 0.6
#: With fewer prominent lines than this, a lecture's script is assumed to be supported.
MIN_SCRIPT_SAMPLE_SIZE = 4
#: This many lines at the top, and this many of the tallest, may be headings. They are read at full width.
PROMINENT_LINE_COUNT = 2
#: A character has about 1.35 strokes. At full width, it gets two steps of the recognizer.
FULL_STEPS_PER_STROKE = 1.5
#: Other lines are compressed to 1.5 steps for each character. At 1.3, the recognizer starts to drop letters.
COMPRESSED_STEPS_PER_STROKE = 1.1
#: The bounds on the strokes for each square of a line. Blur merges strokes, and ideographs have more than they need.
STROKE_DENSITY_RANGE = (2.0, 3.2)
#: A compressed line is read again at full width if its confidence is in this range. Below it, the line is not text.
RETRY_CONFIDENCE_RANGE = (0.6, 0.9)
#: A line without a word is a formula or a label, and is not worth a second attempt.
WORD_PATTERN = re.compile(r"[^\W\d]{5}")
#: The steps for one still's other lines, the tallest first: about 1,300 characters.
MAX_STEPS_PER_STILL = 2000
#: One detection takes as long as this many steps of the recognizer.
DETECTION_STEP_COUNT = 60
CACHED_LINE_COUNT = 1024
#: Two images of a line are the same if no pixel differs by more than this fraction of their contrast, at half size.
MAX_PATCH_DIFFERENCE = 0.35


@dataclass(frozen=True)
class _CachedLine:
    box: Box
    patch: np.ndarray
    #: None if the patch is not text.
    line: Line | None


class LineReader:
    """A line that was at the same position on an earlier still, such as a footer, is not recognized again."""

    def __init__(self) -> None:
        self._cached_lines = deque[_CachedLine](maxlen=CACHED_LINE_COUNT)
        #: The work so far, in steps of the recognizer.
        self.step_count = 0
        #: For each prominent line that was recognized, whether it was legible.
        self._legibility: list[bool] = []

    @property
    def is_script_supported(self) -> bool:
        """In another script, most lines are rejected, and the rest become Latin letters that look similar."""
        return len(self._legibility) < MIN_SCRIPT_SAMPLE_SIZE or 2 * sum(self._legibility) > len(self._legibility)

    def read_lines(self, image: Image.Image, region: Box, prominent_only: bool = False) -> list[Line]:
        """Returns the lines in `region` of `image`, in reading order."""
        self.step_count += DETECTION_STEP_COUNT
        measured = (measure_glyphs(image, box) for box in detect_lines(image, region, DETECTION_HEIGHT / image.height))
        legible = [glyphs for glyphs in measured if glyphs and glyphs.height >= MIN_GLYPH_HEIGHT * image.height]
        legible.sort(key=lambda glyphs: -glyphs.height)
        large = [glyphs for glyphs in legible if 2 * glyphs.height > legible[0].height]
        topmost = sorted(large, key=lambda glyphs: glyphs.box[1])
        prominent = {*legible[:1], *topmost[:PROMINENT_LINE_COUNT]}

        max_step_count = self.step_count + (0 if prominent_only else MAX_STEPS_PER_STILL)
        lines = []
        for glyphs in legible:
            if cached := self._find_cached_line(image, glyphs):
                lines.append(cached.line)
            elif glyphs in prominent or (glyphs.aspect_ratio >= MIN_ASPECT_RATIO and self.step_count < max_step_count):
                lines.append(self._read_line(image, glyphs, glyphs in prominent))
                self._cached_lines.append(_CachedLine(glyphs.box, _make_patch(image, glyphs.box), lines[-1]))
        return sort_lines(list(dict.fromkeys(filter(None, lines))))

    def _find_cached_line(self, image: Image.Image, glyphs: Glyphs) -> _CachedLine | None:
        tolerance = glyphs.height / 4
        for cached in reversed(self._cached_lines):
            if math.dist(cached.box, glyphs.box) <= tolerance:
                difference = np.abs(_make_patch(image, cached.box) - cached.patch).max()
                if difference <= MAX_PATCH_DIFFERENCE * np.ptp(cached.patch):
                    return cached
        return None

    def _read_line(self, image: Image.Image, glyphs: Glyphs, is_prominent: bool) -> Line | None:
        left, top, right, bottom = glyphs.box
        margin = math.ceil(glyphs.height / 5)
        crop = image.crop(
            (
                max(0, left - margin),
                max(0, top - margin),
                min(image.width, right + margin),
                min(image.height, bottom + margin),
            )
        )
        stroke_count = np.clip(glyphs.stroke_count, *np.multiply(STROKE_DENSITY_RANGE, glyphs.aspect_ratio))
        steps_per_stroke = FULL_STEPS_PER_STROKE if is_prominent else COMPRESSED_STEPS_PER_STROKE
        text, confidence = self._recognize(crop, steps_per_stroke * stroke_count)
        is_uncertain = RETRY_CONFIDENCE_RANGE[0] < confidence < RETRY_CONFIDENCE_RANGE[1]
        if is_uncertain and not is_prominent and WORD_PATTERN.search(text):
            text, confidence = self._recognize(crop, FULL_STEPS_PER_STROKE * stroke_count)
        is_legible = confidence >= MIN_CONFIDENCE and len(text) >= MIN_CHARACTERS_PER_SQUARE * glyphs.aspect_ratio
        if is_prominent and glyphs.aspect_ratio >= MIN_ASPECT_RATIO:
            self._legibility.append(is_legible)
        if not (is_legible and any(map(str.isalnum, text))):
            return None
        height = image.height
        return Line(
            text,
            confidence,
            left / height,
            top / height,
            right / height,
            bottom / height,
            glyphs.color,
            glyphs.background,
        )

    def _recognize(self, crop: Image.Image, width_in_steps: float) -> tuple[str, float]:
        step_count = round(width_in_steps) + 2  # One for each margin.
        self.step_count += step_count
        return recognize_line(crop, step_count)


def _make_patch(image: Image.Image, box: Box) -> np.ndarray:
    """Halving the size averages out most compression artifacts."""
    return np.asarray(image.crop(box).convert("L").reduce(2)).astype(np.int16)
