"""Measures how many of a real deck's slides are captured: python -m benchmarks.slides DIRECTORY

DIRECTORY has `NAME.pdf`, and `NAME.csv` of `start_s,page`, with an empty page while no slide is shown. Each deck is
rendered twice: with a moving camera inset, as keyframes only; and as a screen recording at 1 frame per second, in
which keyframes can be skipped. Needs Poppler's pdftoppm.
"""

import csv
import subprocess
import sys
from bisect import bisect_right
from fractions import Fraction
from itertools import groupby, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from PIL import Image

from benchmarks.frames import KEYFRAME_INTERVAL_S
from benchmarks.inputs import render_frame
from causalchapter.ingest.media.container import open_recording
from causalchapter.ingest.media.slides import extract_changed_frames


def render_pages(deck_path: Path, directory: Path) -> list[np.ndarray]:
    subprocess.run(["pdftoppm", "-scale-to-x", "1280", "-scale-to-y", "720", deck_path, directory / "page"], check=True)
    return [np.asarray(Image.open(path).resize((1280, 720))) for path in sorted(directory.glob("page*"))]


def measure_deck(deck_path: Path, temporary_directory: Path, is_screen_recording: bool) -> str:
    """Returns one row of the Markdown table."""
    pages = render_pages(deck_path, temporary_directory)
    rows = csv.DictReader(deck_path.with_suffix(".csv").read_text().splitlines())
    page_changes = [next(group) for _, group in groupby(rows, key=lambda row: row["page"])]
    starts = [float(row["start_s"]) for row in page_changes]
    duration_s = starts[-1] + 30

    video_path = temporary_directory / "deck.mp4"
    with av.open(video_path, "w") as container:
        frame_interval_s = 1 if is_screen_recording else KEYFRAME_INTERVAL_S
        options = {"g": str(KEYFRAME_INTERVAL_S // frame_interval_s), "preset": "ultrafast", "crf": "28"}
        stream = container.add_stream("libx264", Fraction(1, frame_interval_s), options, width=1280, height=720)
        for time_s in range(0, int(duration_s), frame_interval_s):
            page_number = page_changes[max(0, bisect_right(starts, time_s) - 1)]["page"]
            slide = pages[int(page_number) - 1] if page_number else None
            camera_time_s = 0 if is_screen_recording and page_number else time_s
            container.mux(stream.encode(render_frame(slide, camera_time_s)))
        container.mux(stream.encode())
    with open_recording(video_path) as recording:
        frame_times = [frame.time_s for frame in extract_changed_frames(recording)]

    spans = pairwise([*starts, duration_s])
    slide_spans = [span for span, row in zip(spans, page_changes, strict=True) if row["page"]]
    long_spans = [(start_s, end_s) for start_s, end_s in slide_spans if end_s - start_s >= KEYFRAME_INTERVAL_S]
    captured_count = sum(any(start_s <= time_s < end_s for time_s in frame_times) for start_s, end_s in long_spans)
    slide_fraction = sum(end_s - start_s for start_s, end_s in slide_spans) / duration_s
    cells = [
        f"{deck_path.stem}, screen" if is_screen_recording else deck_path.stem,
        f"{slide_fraction:.0%}",
        f"{captured_count} of {len(long_spans)}",
        f"{len(frame_times)} of {duration_s:,.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    print("| Deck | Slides fill | Captured | Embedded, of one a second |\n|---|---|---|---|")
    for deck_path in sorted(Path(sys.argv[1]).glob("*.pdf")):
        for is_screen_recording in (False, True):
            with TemporaryDirectory() as directory:
                print(measure_deck(deck_path, Path(directory), is_screen_recording), flush=True)


if __name__ == "__main__":
    main()
