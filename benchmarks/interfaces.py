"""Times `evaluate`, `train` and the Python API, and S3 if BENCHMARK_BUCKET names an s3:// prefix for scratch files."""

import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import torch

from benchmarks.common import measure_seconds
from benchmarks.inputs import write_subtitles
from benchmarks.job import time_command
from benchmarks.loop import run_chapter_loop
from benchmarks.result import BenchmarkResult, BenchmarkResults
from causalchapter.store.locations import open_filesystem
from causalchapter_jobs import evaluate, transcript

#: The lectures keep the chapters and titles of their labels, so no LLM runs.
LOOP_SETTINGS = {"titles": False, "keep_existing": True, "model": "untrained"}


def run_benchmark(device: torch.device, tiny: bool) -> BenchmarkResults:
    with TemporaryDirectory() as scratch_directory:
        directory = Path(scratch_directory)
        for lecture_count in (10, 100):
            archive = write_subtitles(directory / str(lecture_count), lecture_count, minutes=50)
            output_directory = directory / f"{lecture_count}.out"
            local_seconds = run_chapter_loop(archive, output_directory, **LOOP_SETTINGS)
            function_seconds = measure_seconds(partial(evaluate, output_directory, archive))
            command_seconds = time_command("evaluate", output_directory, archive)
            yield BenchmarkResult(
                f"`evaluate`, {lecture_count} titled lectures", command_seconds, {"the function": function_seconds}
            )

        if bucket_uri := os.environ.get("BENCHMARK_BUCKET"):
            s3_seconds = time_loop_on_s3(archive, bucket_uri)
            yield BenchmarkResult(
                f"The stages on {lecture_count} lectures, S3 to S3", s3_seconds, {"on disk": local_seconds}
            )

        for minutes in (50, 500):
            path = write_subtitles(directory / f"{minutes} minutes", lecture_count=1, minutes=minutes) / "0.vtt"
            function_seconds = measure_seconds(partial(transcript, path))
            command_seconds = time_command("transcript", path)
            yield BenchmarkResult(
                f"`transcript`, {minutes} minutes of captions", command_seconds, {"the function": function_seconds}
            )

        train_seconds = time_command("train", directory / "10", directory / "model", "--epochs", 1, "--held-out", 0)
        yield BenchmarkResult("`train`, one epoch of 10 lectures", train_seconds)


def time_loop_on_s3(archive: Path, bucket_uri: str) -> float:
    """Uploads `archive` under a unique prefix, which is deleted afterward."""
    bucket = open_filesystem(bucket_uri)
    prefix = uuid4().hex
    for path in archive.iterdir():
        bucket.write(f"{prefix}/in/{path.name}", path.read_bytes())
    seconds = run_chapter_loop(f"{bucket_uri}/{prefix}/in", f"{bucket_uri}/{prefix}/out", **LOOP_SETTINGS)
    bucket.delete_directory(prefix)
    return seconds
