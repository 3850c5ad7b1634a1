"""Runs RapidOCR's two models on one thread. Their cost is proportional to the size of their input."""

from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
from PIL import Image

from causalchapter.ingest.telemetry import disable_onnx_telemetry

type Box = tuple[int, int, int, int]

#: The recognizer reads an image of this height, and emits at most one character for each step of its width.
LINE_HEIGHT = 48
STEP_WIDTH = 8
#: Both sides of the detector's input are multiples of this.
DETECTOR_STRIDE = 32


@cache
def _load_engine() -> Any:
    disable_onnx_telemetry()
    from rapidocr import RapidOCR

    model_directory = distribution("rapidocr").locate_file("rapidocr/models")
    return RapidOCR(
        params={
            # Without explicit paths, RapidOCR downloads a model whose checksum it does not expect.
            "Det.model_path": str(model_directory / "PP-OCRv6_det_small.onnx"),
            "Rec.model_path": str(model_directory / "PP-OCRv6_rec_small.onnx"),
            # These four turn off its resizing and padding.
            "Global.use_preprocess_img": False,
            "Global.use_vertical_padding": False,
            "Det.limit_side_len": DETECTOR_STRIDE,
            "Rec.rec_img_shape": [3, LINE_HEIGHT, STEP_WIDTH],
            "Global.use_cls": False,
            "Global.log_level": "error",
            "EngineConfig.onnxruntime.intra_op_num_threads": 1,
            "EngineConfig.onnxruntime.inter_op_num_threads": 1,
            "EngineConfig.onnxruntime.enable_cpu_mem_arena": True,
        }
    )


def detect_lines(image: Image.Image, region: Box, scale: float) -> list[Box]:
    """Returns the boxes of the horizontal lines of text in `region`, which the detector sees resized by `scale`."""
    origin = np.array(region[:2])
    region_size = region[2:] - origin
    width, height = np.maximum(1, np.round(region_size * scale / DETECTOR_STRIDE)).astype(int) * DETECTOR_STRIDE
    resized = image.resize((width, height), Image.Resampling.BOX, region)
    quadrilaterals = _load_engine()(resized, use_det=True, use_rec=False).boxes
    boxes = []
    for quadrilateral in [] if quadrilaterals is None else quadrilaterals:
        corners = origin + quadrilateral * region_size / (width, height)
        (left, top), (right, bottom) = corners.min(axis=0).round(), corners.max(axis=0).round()
        is_horizontal = bottom - top < 2 * np.linalg.norm(corners[3] - corners[0])
        if is_horizontal and right - left > bottom - top > 0:
            boxes.append((int(left), int(top), int(right), int(bottom)))
    return boxes


def recognize_line(image: Image.Image, step_count: int) -> tuple[str, float]:
    """Returns the text of `image` and the confidence in it, from 0 to 1."""
    resized = image.resize((step_count * STEP_WIDTH, LINE_HEIGHT), Image.Resampling.BICUBIC)
    result = _load_engine()(resized, use_det=False, use_rec=True)
    return " ".join(result.txts[0].split()), float(result.scores[0])
