"""CPU seconds to extract a slide video's changed frames, against decoding every frame, every keyframe, or none."""

import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import torch

from benchmarks.common import measure_seconds
from benchmarks.inputs import render_frame, render_slide, repeat_recording
from benchmarks.result import BenchmarkResult, BenchmarkResults
from causalchapter.ingest.media.container import open_recording
from causalchapter.ingest.media.frames import sample_keyframes
from causalchapter.ingest.media.slides import ChangeDetector, extract_changed_frames

FPS = 30
KEYFRAME_INTERVAL_S = 5
SLIDE_DURATION_S = 30


def run_benchmark(device: torch.device, tiny: bool) -> BenchmarkResults:
    methods = {
        "ours": _extract_frames,
        "every frame": _decode_every_frame,
        "every keyframe": _observe_every_keyframe,
        "floor": _demux_packets,
    }
    with TemporaryDirectory() as directory:
        clip_path = Path(directory, "short.mp4")
        _write_one_minute_clip(clip_path)
        _extract_frames(clip_path)  # Warm-up.
        for minutes in (2, 20):
            path = repeat_recording(clip_path, Path(directory, f"{minutes}.mp4"), minutes)
            seconds = {
                name: measure_seconds(partial(method, path), time.process_time) for name, method in methods.items()
            }
            yield BenchmarkResult(f"{minutes} minutes of 720p30", seconds.pop("ours"), seconds)


def _write_one_minute_clip(path: Path) -> None:
    with av.open(path, "w") as container:
        options = {"g": str(FPS * KEYFRAME_INTERVAL_S), "sc_threshold": "0", "preset": "veryfast"}
        stream = container.add_stream("libx264", FPS, options, width=1280, height=720)
        for slide_index in range(60 // SLIDE_DURATION_S):
            slide = render_slide(slide_index)
            for frame_index in range(SLIDE_DURATION_S * FPS):
                time_s = slide_index * SLIDE_DURATION_S + frame_index / FPS
                container.mux(stream.encode(render_frame(slide, time_s)))
        container.mux(stream.encode())


def _extract_frames(path: Path) -> None:
    with open_recording(path) as recording:
        list(extract_changed_frames(recording))


def _observe_every_keyframe(path: Path) -> None:
    """The cost for a video that is never static, so that no keyframe is skipped."""
    with open_recording(path) as recording:
        detector = ChangeDetector()
        for time_s, frame in sample_keyframes(recording):
            detector.observe_frame(time_s, frame)


def _decode_every_frame(path: Path) -> None:
    with av.open(path) as container:
        for _ in container.decode(video=0):
            pass


def _demux_packets(path: Path) -> None:
    with av.open(path) as container:
        for _ in container.demux(video=0):
            pass
