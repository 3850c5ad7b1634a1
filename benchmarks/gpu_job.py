"""The whole job with a GPU's default models, on caption files and on 720p recordings without captions.

The title length and the chapter rate are fixed, so that the LLM's work does not depend on its weights.
"""

import shutil
from dataclasses import asdict
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import av
import torch

from benchmarks.inputs import BREAD_VIDEO, render_frame, render_slide, repeat_recording, write_subtitles
from benchmarks.result import BenchmarkResult, BenchmarkResults
from causalchapter_jobs import chapter, status

CAPTIONED_LECTURE_COUNT = 400
RECORDING_COUNT = 96
LECTURE_MINUTES = 50
FRAME_RATE = 30
KEYFRAME_INTERVAL_S = 5
#: Two slides last as long as the speech in BREAD_VIDEO.
SLIDE_S = 58


def run_benchmark(device: torch.device, tiny: bool) -> BenchmarkResults:
    with TemporaryDirectory() as scratch_directory:
        archive = write_subtitles(Path(scratch_directory, "captions"), CAPTIONED_LECTURE_COUNT, LECTURE_MINUTES)
        yield measure_job("caption files", archive)
        archive = write_recordings(Path(scratch_directory, "recordings"), RECORDING_COUNT, LECTURE_MINUTES)
        yield measure_job("720p recordings without captions", archive)


def measure_job(description: str, archive: Path) -> BenchmarkResult:
    """The seconds are those of the rate that `status` reports, which excludes the start-up."""
    output_directory = archive.with_name(f"{archive.name}-output")
    run = chapter(archive, output_directory, title_tokens=12, chapters_per_hour=6.5)
    if run.failed:
        raise RuntimeError(f"{len(run.failed)} lectures failed, the first with: {run.failed[0].error}")
    state = status(output_directory).run
    assert state
    assert state.per_hour
    stage_seconds = [asdict(report.seconds) for report in run.reports]
    stage_means = {stage: mean(seconds[stage] for seconds in stage_seconds) for stage in stage_seconds[0]}
    notes = [
        f"{state.per_hour:,.0f} an hour",
        f"{run.elapsed_seconds:.0f} s with start-up",
        f"{mean(report.transcript_tokens for report in run.reports):,.0f} tokens a lecture",
        ", ".join(f"{stage} {seconds:.2g} s" for stage, seconds in stage_means.items() if seconds),
    ]
    workload = f"{state.finished} {description}, {LECTURE_MINUTES} minutes each, start-up aside"
    return BenchmarkResult(workload, 3600 * state.finished / state.per_hour, note="; ".join(notes))


def write_recordings(directory: Path, count: int, minutes: float) -> Path:
    """Each file ends with an MP4 `free` box that holds its index, because identical files would share their results."""
    directory.mkdir()
    with TemporaryDirectory() as scratch_directory:
        clip_path = write_slide_clip(Path(scratch_directory, "clip.mp4"))
        repeat_count = round(60 * minutes / (2 * SLIDE_S))
        recording_path = repeat_recording(clip_path, Path(scratch_directory, "recording.mp4"), repeat_count)
        for index in range(count):
            copy_path = directory / f"{index}.mp4"
            shutil.copy(recording_path, copy_path)
            with copy_path.open("ab") as file:
                file.write((12).to_bytes(4) + b"free" + index.to_bytes(4))
    return directory


def write_slide_clip(path: Path) -> Path:
    """Two slides with a moving camera inset, and the audio of BREAD_VIDEO."""
    encoder_options = {"preset": "veryfast", "g": str(FRAME_RATE * KEYFRAME_INTERVAL_S)}
    with av.open(path, "w") as clip, av.open(BREAD_VIDEO) as speech:
        video_stream = clip.add_stream("libx264", FRAME_RATE, encoder_options, width=1280, height=720)
        video_stream.thread_type = "AUTO"
        audio_stream = clip.add_stream_from_template(speech.streams.audio[0])
        for slide_index in range(2):
            slide = render_slide(slide_index)
            for frame_index in range(SLIDE_S * FRAME_RATE):
                clip.mux(video_stream.encode(render_frame(slide, slide_index * SLIDE_S + frame_index / FRAME_RATE)))
        clip.mux(video_stream.encode())
        for packet in speech.demux(audio=0):
            if packet.dts is not None:
                packet.stream = audio_stream
                clip.mux(packet)
    return path
