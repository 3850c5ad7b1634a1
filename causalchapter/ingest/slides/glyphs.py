"""Measures the glyphs within a box from the detector, which is too coarse to give a font size."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from causalchapter.ingest.slides.line import DESCENT_RATIO, Color
from causalchapter.ingest.slides.ocr import Box

#: Glyphs differ from their background by at least this many levels, in some channel.
MIN_CONTRAST = 30
#: A row of pixels with less than this fraction of the densest row's foreground separates two lines.
GAP_DENSITY = 0.02
#: A row of pixels with more than this fraction of foreground is an underline or a border.
RULE_DENSITY = 0.85
#: The baseline is the last row that crosses this fraction of the line's strokes. Only descenders are below it.
BASELINE_STROKE_FRACTION = 0.4


@dataclass(frozen=True)
class Glyphs:
    #: It has room for descenders, whether or not the line has any.
    box: Box
    color: Color
    background: Color
    #: The number of strokes that the line's middle crosses, which predicts its number of characters.
    stroke_count: float

    @property
    def height(self) -> int:
        return self.box[3] - self.box[1]

    @property
    def aspect_ratio(self) -> float:
        return (self.box[2] - self.box[0]) / self.height


def measure_glyphs(image: Image.Image, box: Box) -> Glyphs | None:
    """Returns None if `box` has too little contrast to contain text."""
    pixels = np.asarray(image.crop(box)).astype(np.int16)
    background = np.median(pixels[::2, ::4].reshape(-1, 3), axis=0).astype(np.int16)
    distances = np.maximum.reduce(list(np.abs(pixels - background).transpose(2, 0, 1)))
    contrast = np.percentile(distances[::2], 98)
    if contrast < MIN_CONTRAST:
        return None
    foreground = distances > 0.4 * contrast
    foreground[foreground.mean(axis=1) > RULE_DENSITY] = False
    densities = foreground.mean(axis=1)
    if not densities.any():
        return None

    # The box may include parts of the adjacent lines.
    peak_row = int((densities * np.hanning(len(densities) + 2)[1:-1]).argmax())
    gap_rows = np.flatnonzero(densities <= GAP_DENSITY * densities[peak_row])
    top = int(gap_rows[gap_rows < peak_row].max(initial=-1)) + 1
    bottom = int(gap_rows[gap_rows > peak_row].min(initial=len(densities)))
    foreground = foreground[top:bottom]
    columns = np.flatnonzero(foreground.any(axis=0))
    stroke_counts = (foreground[:, 1:] & ~foreground[:, :-1]).sum(axis=1)
    stroke_count = float(np.percentile(stroke_counts, 85))
    ascent = int(np.flatnonzero(stroke_counts >= BASELINE_STROKE_FRACTION * stroke_count)[-1]) + 1
    color = np.median(pixels[top:bottom][foreground], axis=0)
    bottom = top + round((1 + DESCENT_RATIO) * ascent)
    return Glyphs(
        (box[0] + int(columns[0]), box[1] + top, box[0] + int(columns[-1]) + 1, box[1] + bottom),
        _to_color(color),
        _to_color(background),
        stroke_count,
    )


def _to_color(channels: np.ndarray) -> Color:
    red, green, blue = map(int, channels)
    return red, green, blue
