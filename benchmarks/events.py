"""Rendered clips in which one event causes another. Every pair of events occurs in both orders."""

import csv
import random
from collections.abc import Callable
from itertools import combinations
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

FRAME_SIZE = 224
FPS = 4
FRAME_COUNT = 8
#: Each function draws its event at (`x`, `y`), at the normalized time `t` in 0..1.
EVENTS: dict[str, Callable[[ImageDraw.ImageDraw, float, float, float], None]] = {
    "the red ball drops": lambda draw, x, y, t: draw.circle((x, y - 50 + 100 * t), 24, "red"),
    "the green box slides": lambda draw, x, y, t: draw.regular_polygon((x - 50 + 100 * t, y, 36), 4, fill="green"),
    "the blue triangle spins": lambda draw, x, y, t: draw.regular_polygon((x, y, 48), 3, 100 * t, "blue"),
    "the yellow lamp glows": lambda draw, x, y, t: draw.circle((x, y), 16 + 40 * t, "yellow", "gold", 3),
    "the black ring shrinks": lambda draw, x, y, t: draw.circle((x, y), 60 - 35 * t, None, "black", 8),
    "the brown pole falls": lambda draw, x, y, t: draw.line(
        (x, y + 40, x + 80 * t, y - 50 + 80 * t), "saddlebrown", 10
    ),
    "the purple fan opens": lambda draw, x, y, t: draw.pieslice(
        (x - 60, y - 60, x + 60, y + 60), 180, 220 + 140 * t, "purple"
    ),
    "the orange bar rises": lambda draw, x, y, t: draw.rectangle((x - 16, y + 20 - 90 * t, x + 16, y + 60), "orange"),
    "the pink arch grows": lambda draw, x, y, t: draw.arc(
        (x - 60, y - 50, x + 60, y + 70), 180, 260 + 100 * t, "hotpink", 14
    ),
    "the cyan nut turns": lambda draw, x, y, t: draw.regular_polygon((x, y, 44), 6, 50 * t, "cyan", "teal", 4),
}
#: For each split, the number of event pairs, and of clips per pair and order. No pair is in two splits.
SPLITS = {"train": (30, 6), "val": (5, 5), "test": (10, 6)}


def render_clip(path: Path, cause: str, effect: str, rng: random.Random) -> None:
    """`effect` starts when `cause` ends. A frame shows one event, so only the frame order identifies the cause."""
    cause_frame_count = rng.randint(3, FRAME_COUNT - 3)
    frame_counts = (cause_frame_count, FRAME_COUNT - cause_frame_count)
    gray_level = rng.randint(200, 255)
    positions = [(rng.uniform(80, 144), rng.uniform(80, 144)) for _ in range(2)]
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast"}, width=FRAME_SIZE, height=FRAME_SIZE)
        for event, (x, y), frame_count in zip((cause, effect), positions, frame_counts, strict=True):
            for t in np.linspace(0, 1, frame_count):
                image = Image.new("RGB", (FRAME_SIZE, FRAME_SIZE), (gray_level,) * 3)
                EVENTS[event](ImageDraw.Draw(image), x, y, t)
                container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


def write_clips(directory: Path, splits: dict[str, tuple[int, int]] = SPLITS, event_count: int = len(EVENTS)) -> Path:
    """Render the clips into `directory`, and return the path of their manifest."""
    rng = random.Random(0)
    event_pairs = list(combinations(list(EVENTS)[:event_count], 2))
    rng.shuffle(event_pairs)
    directory.mkdir(parents=True, exist_ok=True)
    rows: list[list[str]] = []
    for split, (pair_count, clips_per_order) in splits.items():
        for _ in range(pair_count):
            first, second = event_pairs.pop()
            for cause, effect in [(first, second), (second, first)] * clips_per_order:
                filename = f"{len(rows)}.mp4"
                render_clip(directory / filename, cause, effect, rng)
                rows.append([filename, f"{cause}, so {effect}", cause, effect, split])
    manifest = directory / "clips.csv"
    with manifest.open("w", newline="") as file:
        csv.writer(file).writerows([["media", "caption", "cause", "effect", "split"], *rows])
    return manifest
