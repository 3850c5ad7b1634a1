"""The job with its defaults on recordings without subtitles, where transcription and titling compete for CPU cores."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.inputs import BREAD_VIDEO
from benchmarks.job import compare_job_with_loop
from benchmarks.loop import run_chapter_loop
from benchmarks.result import BenchmarkResults
from causalchapter_jobs import chapter

RECORDING_COUNT = 8


def run_benchmark(device: torch.device, tiny: bool) -> BenchmarkResults:
    with TemporaryDirectory() as scratch_directory:
        archive = Path(scratch_directory)
        write_distinct_copies(BREAD_VIDEO, archive, RECORDING_COUNT)
        yield compare_job_with_loop("talks of 2 minutes", chapter, run_chapter_loop, archive)


def write_distinct_copies(mp4_path: Path, output_directory: Path, count: int) -> None:
    """Each copy ends with an MP4 `free` box that holds its index: identical files would share speech and frames."""
    data = mp4_path.read_bytes()
    for index in range(count):
        free_box = (12).to_bytes(4) + b"free" + index.to_bytes(4)
        (output_directory / f"{index}.mp4").write_bytes(data + free_box)
