"""Synthetic lectures for the tests."""

import subprocess
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from causalchapter.ingest.media.audio import read_audio_blocks
from causalchapter.ingest.media.container import open_recording
from causalchapter.ingest.subtitles.formats import read_cues
from causalchapter.ingest.subtitles.tracks import build_tracks
from causalchapter.records.chapter import build_chapters
from causalchapter.records.transcript import Track
from causalchapter.titling.inputs import Language, TitlingInput

ROOT = Path(__file__).parents[2]
EXAMPLES_DIRECTORY = ROOT / "examples/lectures"
TIDES_SUBTITLES = EXAMPLES_DIRECTORY / "earth/tides.en.vtt"
HASHING_SUBTITLES = EXAMPLES_DIRECTORY / "computing/hash-tables.srt"
BREAD_VIDEO = EXAMPLES_DIRECTORY / "biology/bread.mp4"
SMALL_LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SAMPLE_RATE = 16000
AUDIO_FRAME_SIZE = 1600


def build_webvtt(cues):
    """Each item of `cues` is (start_s, end_s, text)."""
    blocks = [f"{_format_cue_time(start_s)} --> {_format_cue_time(end_s)}\n{text}" for start_s, end_s, text in cues]
    return "\n\n".join(["WEBVTT", *blocks]) + "\n"


def _format_cue_time(time_s):
    return f"{int(time_s // 60):02}:{time_s % 60:06.3f}"


def read_subtitles(data):
    """Returns the first track, or an empty track if `data` contains no speech."""
    tracks = build_tracks("", read_cues(data))
    return tracks[0] if tracks else Track("", [], "", 0)


def make_titling_input(path, chapter_count):
    """Splits the example lecture at `path` into `chapter_count` equal chapters."""
    sentences = [unit.text for unit in read_subtitles(path.read_bytes()).units]
    chapter_sentences = [chunk.tolist() for chunk in np.array_split(sentences, chapter_count)]
    chapters = build_chapters([120.0 * index for index in range(chapter_count)], 120.0 * chapter_count)
    return TitlingInput(chapters, chapter_sentences, np.eye(chapter_count), Language("en", "English"))


def make_slide(seed):
    """Returns a 320 x 180 RGB image that is different for each `seed`."""
    blocks = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return blocks.repeat(30, axis=0).repeat(40, axis=1)


def write_video(path, render_image, duration_s, keyframe_interval_s=5, fps=2, start_s=0, **container_options):
    """`render_image(time_s)` returns the 320 x 180 RGB image of each frame."""
    with av.open(path, "w", options=container_options) as container:
        encoder_options = {"g": str(keyframe_interval_s * fps), "sc_threshold": "0", "preset": "veryfast"}
        stream = container.add_stream("libx264", fps, encoder_options, width=320, height=180)
        for index in range(duration_s * fps):
            frame = av.VideoFrame.from_ndarray(render_image(index / fps), "rgb24")
            frame.pts = start_s * fps + index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_audio(path, *segments):
    """Each segment is (start_s, [channels, samples] array at SAMPLE_RATE). Timestamps jump between segments."""
    _, first_samples = segments[0]
    layout = "mono" if len(first_samples) == 1 else "stereo"
    with av.open(path, "w") as container:
        stream = container.add_stream("pcm_f32le", SAMPLE_RATE, layout=layout)
        for start_s, samples in segments:
            for offset in range(0, samples.shape[1], AUDIO_FRAME_SIZE):
                chunk = samples[:, offset : offset + AUDIO_FRAME_SIZE]
                interleaved = np.ascontiguousarray(chunk.T, np.float32).reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(interleaved, "flt", layout)
                frame.sample_rate = SAMPLE_RATE
                frame.time_base = Fraction(1, SAMPLE_RATE)
                frame.pts = start_s * SAMPLE_RATE + offset
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def run_ffmpeg(*arguments):
    """Returns the last argument, which is the output's path."""
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)
    return arguments[-1]


def synthesize_german_speech(output_directory):
    text = (
        "Guten Morgen und herzlich willkommen. Heute sprechen wir über die Geschichte der deutschen Sprache. "
        "Wir beginnen mit einer einfachen Frage, und danach schauen wir uns einige Beispiele an."
    )
    return synthesize_speech(output_directory, text, "de")


def synthesize_speech(output_directory, text, voice="en-us"):
    """Returns a [1, samples] array at SAMPLE_RATE, synthesized by espeak-ng."""
    path = output_directory / "synthesized.wav"
    subprocess.run(["espeak-ng", "-v", voice, "-s", "140", "-w", path, text], check=True)
    with open_recording(path) as recording:
        return next(read_audio_blocks(recording, 60 * SAMPLE_RATE))[None]
