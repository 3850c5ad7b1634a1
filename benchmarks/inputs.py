"""Synthetic lectures for the end-to-end benchmarks."""

import random
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from causalchapter.ingest.subtitles.formats import read_cues
from causalchapter.ingest.subtitles.tracks import build_tracks
from causalchapter.text.timestamps import format_hms

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
BREAD_VIDEO = EXAMPLES_DIRECTORY / "lectures/biology/bread.mp4"
SENTENCE_DURATION_S = 6
SENTENCES_PER_CHAPTER = 100
#: Smoothed noise that the simulated camera pans across.
CAMERA_SCENE = np.asarray(
    Image.fromarray(np.random.default_rng(0).integers(30, 220, (40, 70, 3), np.uint8)).resize((2100, 1200))
)


def write_subtitles(output_directory: Path, lecture_count: int, minutes: float) -> Path:
    """Writes lectures of randomly chosen example sentences, with a chapter label every ten minutes."""
    paths = [*EXAMPLES_DIRECTORY.rglob("*.vtt"), *EXAMPLES_DIRECTORY.rglob("*.srt")]
    sentences = [unit.text for path in paths for unit in build_tracks("", read_cues(path.read_bytes()))[0].units]
    rng = random.Random(0)
    starts = range(0, round(60 * minutes), SENTENCE_DURATION_S)
    labels = "".join(f"{format_hms(start_s)} Part {start_s}\n" for start_s in starts[::SENTENCES_PER_CHAPTER])
    output_directory.mkdir(parents=True)
    for index in range(lecture_count):
        cues = [
            f"{format_hms(start_s)}.000 --> {format_hms(start_s + SENTENCE_DURATION_S)}.000\n{rng.choice(sentences)}"
            for start_s in starts
        ]
        (output_directory / f"{index}.vtt").write_text("\n\n".join(["WEBVTT", *cues]))
        (output_directory / f"{index}.chapters.txt").write_text(labels)
    return output_directory


def render_frame(slide: np.ndarray | None, time_s: float) -> av.VideoFrame:
    """Returns a 720p frame: `slide` with a moving camera inset, or the full camera view if `slide` is None."""
    left = int(400 + 380 * np.sin(time_s / 7))
    top = int(230 + 200 * np.sin(time_s / 11))
    camera_view = CAMERA_SCENE[top : top + 720, left : left + 1280]
    pixels = np.array(camera_view if slide is None else slide)
    pixels[520:700, 1020:1260] = camera_view[520:700, 1020:1260]
    return av.VideoFrame.from_ndarray(pixels, "rgb24")


def render_slide(seed: int) -> np.ndarray:
    sentences = (EXAMPLES_DIRECTORY / "bread.txt").read_text().split(". ")
    text = "\n\n".join(sentence[-60:] for sentence in random.Random(seed).sample(sentences, 8))
    image = Image.new("RGB", (1280, 720), "white")
    ImageDraw.Draw(image).text((60, 60), text, "black", ImageFont.load_default(30))
    return np.asarray(image)


def repeat_recording(source_path: Path, output_path: Path, repeat_count: int) -> Path:
    """Concatenates `repeat_count` copies of a recording without re-encoding it."""
    with av.open(output_path, "w") as output:
        with av.open(source_path) as source:
            output_streams = [output.add_stream_from_template(stream) for stream in source.streams]
            period_s = (source.duration or 0) / av.time_base + 0.2
        for repeat_index in range(repeat_count):
            with av.open(source_path) as source:
                for packet in source.demux():
                    if packet.pts is not None and packet.dts is not None:
                        offset = round(repeat_index * period_s / packet.time_base)
                        packet.pts += offset
                        packet.dts += offset
                        packet.stream = output_streams[packet.stream_index]
                        output.mux(packet)
    return output_path
