"""Compares the job with its stages in a plain loop. Without titles, Ray's relative overhead is at its largest."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from benchmarks.common import measure_seconds
from benchmarks.inputs import write_subtitles
from benchmarks.loop import run_chapter_loop
from benchmarks.result import BenchmarkResult, BenchmarkResults
from causalchapter_jobs import chapter, status
from causalchapter_jobs.run import Run


def time_command(*arguments: object) -> float:
    command = [sys.executable, "-m", "causalchapter_jobs", *map(str, arguments)]
    return measure_seconds(lambda: subprocess.run(command, check=True, capture_output=True))


def compare_job_with_loop(
    description: str, run_job: Callable[..., Run], run_loop: Callable[..., float], source: Path, **settings: Any
) -> BenchmarkResult:
    """The job is timed from the start of the first video's work. The two runs share no output or cache."""
    with TemporaryDirectory() as scratch_directory:
        loop_seconds = run_loop(source, Path(scratch_directory, "loop"), **settings)
        job_output = Path(scratch_directory, "ray")
        run = run_job(source, job_output, **settings)
        state = status(job_output).run
    assert state and state.per_hour and not run.failed
    return BenchmarkResult(
        f"{state.finished} {description}, start-up aside",
        state.finished * 3600 / state.per_hour,
        {"plain loop": loop_seconds},
        f"{run.elapsed_seconds:.0f} s with it",
    )


def run_benchmark(device: torch.device, tiny: bool) -> BenchmarkResults:
    yield BenchmarkResult("`--help`", time_command("--help"))
    with TemporaryDirectory() as scratch_directory:
        directory = Path(scratch_directory)
        archive = write_subtitles(directory / "one", lecture_count=1, minutes=50)
        cold_seconds = time_command("chapter", archive, directory / "cold", "--no-titles")
        yield BenchmarkResult("One lecture, `--no-titles`, cold", cold_seconds)
        archive = write_subtitles(directory / "many", lecture_count=200, minutes=50)
        yield compare_job_with_loop("lectures of 50 minutes", chapter, run_chapter_loop, archive, titles=False)
