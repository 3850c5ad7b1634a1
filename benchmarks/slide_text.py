"""CPU seconds that OCR adds to an hour of slides or of footage, against RapidOCR's defaults on the same slides.

`python -m benchmarks.slide_text DECK.pdf ...` scores the headings of real decks instead, on compressed stills.
Beside each deck, `DECK.slides.json` has a list of objects with `page` and `title`.
"""

import json
import random
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import partial
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont, ImageOps

from benchmarks.common import measure_seconds
from benchmarks.frames import KEYFRAME_INTERVAL_S
from benchmarks.inputs import EXAMPLES_DIRECTORY, render_frame
from benchmarks.result import BenchmarkResult, BenchmarkResults
from causalchapter.ingest.media.container import Recording, open_recording
from causalchapter.ingest.media.slides import extract_changed_frames
from causalchapter.ingest.slides.deck import build_slides
from causalchapter.ingest.slides.line import Page
from causalchapter.ingest.slides.line_reader import LineReader
from causalchapter.ingest.slides.reader import SlideReader, find_content_region
from causalchapter.ingest.telemetry import disable_onnx_telemetry
from causalchapter.records.media import Frame

#: That is 55 pages an hour. Every third page adds lines to the one before it.
PAGE_DURATION_S = 65
PAGE_COUNT = 12
BULLET_COUNT = 5
#: The size of a still, and its JPEG quality.
STILL_FORMATS = {"720p": ((1280, 720), 50), "480p": ((854, 480), 40)}


def run_benchmark(device: torch.device, tiny: bool) -> BenchmarkResults:
    pages = list(_render_pages(3 if tiny else PAGE_COUNT))
    times_s = range(0, len(pages) * PAGE_DURATION_S, KEYFRAME_INTERVAL_S)
    runs_per_hour = 3600 / times_s.stop
    LineReader().read_lines(Image.fromarray(pages[0]), (0, 0, 640, 120))  # Loads the models.
    with TemporaryDirectory() as directory:
        path = Path(directory, "lecture.mp4")
        _write_keyframes(path, (render_frame(pages[time_s // PAGE_DURATION_S], time_s) for time_s in times_s))
        default_seconds = _measure_default_ocr(pages[1:3])
        baselines = {
            "RapidOCR's defaults, once a slide": default_seconds * len(pages) * 2 / 3 * runs_per_hour,
            "decoding": _measure_pass(path, extract_changed_frames) * runs_per_hour,
        }
        slide_reader = SlideReader()
        seconds = _measure_pass(path, slide_reader.extract_frames) * runs_per_hour - baselines["decoding"]
        note = f"{len(slide_reader.slides or [])} slides from {len(pages)} pages"
        yield BenchmarkResult("an hour of 720p slides", seconds, baselines, note)

        _write_keyframes(path, (render_frame(None, time_s) for time_s in times_s))
        decoding_seconds = _measure_pass(path, extract_changed_frames) * runs_per_hour
        seconds = _measure_pass(path, SlideReader().extract_frames) * runs_per_hour - decoding_seconds
        yield BenchmarkResult("an hour of 720p footage", seconds, {"decoding": decoding_seconds})


def _render_pages(page_count: int) -> Iterator[np.ndarray]:
    phrases = textwrap.wrap((EXAMPLES_DIRECTORY / "bread.txt").read_text(), 52)
    for index in range(page_count):
        heading, *bullets = random.Random(index - (index % 3 == 1)).sample(phrases, 1 + BULLET_COUNT)
        image = Image.new("RGB", (1280, 720), "white")
        draw = ImageDraw.Draw(image)
        draw.text((60, 40), textwrap.shorten(heading.title(), 32, placeholder=""), "navy", ImageFont.load_default(48))
        for row, bullet in enumerate(bullets[:2] if index % 3 == 0 else bullets):
            draw.text((80, 170 + 65 * row), bullet, "black", ImageFont.load_default(32))
        draw.text((60, 680), "Food Science 101, Lecture 4", "gray", ImageFont.load_default(20))
        yield np.asarray(image)


def _write_keyframes(path: Path, frames: Iterable[av.VideoFrame]) -> None:
    with av.open(path, "w") as container:
        options = {"g": "1", "preset": "ultrafast", "crf": "28"}
        stream = container.add_stream("libx264", Fraction(1, KEYFRAME_INTERVAL_S), options, width=1280, height=720)
        for frame in frames:
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def _measure_pass(path: Path, extract_frames: Callable[[Recording], Iterator[Frame]]) -> float:
    with open_recording(path) as recording:
        return measure_seconds(lambda: list(extract_frames(recording)), time.process_time)


def _measure_default_ocr(pages: list[np.ndarray]) -> float:
    """Returns the CPU seconds for one page. One thread is its cheapest configuration."""
    disable_onnx_telemetry()
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": 1, "Global.log_level": "error"})
    engine(pages[0][:120, :120].repeat(2, axis=1))  # Loads the models.
    return sum(measure_seconds(partial(engine, page), time.process_time) for page in pages) / len(pages)


def score_headings(deck_path: Path, size: tuple[int, int], quality: int) -> str:
    """A heading is correct if it has the title's letters and digits, ignoring case."""
    import pypdfium2

    line_reader = LineReader()
    pages = []
    for number, pdf_page in enumerate(pypdfium2.PdfDocument(deck_path), 1):
        buffer = BytesIO()
        ImageOps.pad(pdf_page.render(scale=2).to_pil().convert("RGB"), size).save(buffer, "JPEG", quality=quality)
        image = Image.open(buffer)
        pages.append(Page(number, number + 0.5, line_reader.read_lines(image, find_content_region(image))))
    headings = {slide.start_s: slide.heading or "" for slide in build_slides(pages)}
    labels = [label for label in json.loads(deck_path.with_suffix(".slides.json").read_bytes()) if label.get("title")]
    correct_count = sum(_fold_text(headings.get(label["page"], "")) == _fold_text(label["title"]) for label in labels)
    return f"{correct_count} of {len(labels)}"


def _fold_text(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def main() -> None:
    print(f"| Deck | {' | '.join(STILL_FORMATS)} |\n|---|---|---|")
    for deck_path in map(Path, sys.argv[1:]):
        scores = [score_headings(deck_path, *still_format) for still_format in STILL_FORMATS.values()]
        print(f"| {deck_path.stem} | {' | '.join(scores)} |", flush=True)


if __name__ == "__main__":
    main()
