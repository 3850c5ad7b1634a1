"""Reruns that have nothing to compute, and the cost of identifying a large recording.

S3 is measured too if BENCHMARK_BUCKET names an s3:// prefix to fill and empty.
"""

import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import psutil

from benchmarks.common import measure_seconds
from benchmarks.inputs import write_subtitles
from benchmarks.job import time_command
from benchmarks.loop import LoopExecutor
from benchmarks.result import BenchmarkResult, BenchmarkResults
from causalchapter.records.chapter import build_chapters
from causalchapter.records.lecture_files import LectureFiles
from causalchapter.records.report import DONE
from causalchapter.records.stages import LectureTask, Row, SegmentedLecture
from causalchapter.records.transcript import Transcript, Unit
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.identity import identify_lectures
from causalchapter.store.locations import open_filesystem
from causalchapter.store.s3 import S3FileSystem
from causalchapter_actors.stage import StageFactory
from causalchapter_jobs import chapter
from causalchapter_jobs.commands.chapter import run_chapter_job

LECTURE_COUNT = 5000
RECORDING_BYTES = 4 * 10**9


class CommitOnlyExecutor(LoopExecutor):
    """Commits the same chapters for every lecture. A rerun's cost does not depend on how they were found."""

    def run_stages(
        self, factories: list[StageFactory], tasks: list[LectureTask], batch_size: int | None = None
    ) -> Iterator[Row[Any]]:
        commit = factories[-1]()
        transcript = Transcript([Unit(5 * index, 5 * index + 5, f"Sentence {index}.") for index in range(600)], 3000)
        lecture = SegmentedLecture(transcript, build_chapters([0, 600, 1200, 1800, 2400], 3000))
        for task in tasks:
            yield from commit([Row(task, replace(task.report, status=DONE, duration_s=3000), lecture)])


def run_benchmark(device: object, tiny: bool) -> BenchmarkResults:
    with TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        yield from _measure_reruns(root)
        yield _measure_identification(open_filesystem(root / "recordings"), "on disk")
    if bucket := os.environ.get("BENCHMARK_BUCKET"):
        yield _measure_identification(open_filesystem(f"{bucket}/{uuid4().hex}"), "on S3")


def _measure_reruns(root: Path) -> BenchmarkResults:
    archive = write_subtitles(root / "archive", LECTURE_COUNT, 2)
    output = root / "output"
    run_chapter_job(archive, output, {"titles": False}, CommitOnlyExecutor())
    seconds = time_command("chapter", archive, output, "--no-titles")
    note = f"{_count_opened_files(archive, output)} input files opened"
    yield BenchmarkResult(f"An idle rerun over {LECTURE_COUNT:,} lectures", seconds, note=note)
    yield BenchmarkResult("`status` on them", time_command("status", output))

    for path in archive.iterdir():
        path.touch()
    yield BenchmarkResult("A rerun after `touch`", time_command("chapter", archive, output, "--no-titles"))
    copy = shutil.copytree(archive, root / "copy", copy_function=shutil.copy)
    yield BenchmarkResult("A rerun after `cp -r`", time_command("chapter", copy, output, "--no-titles"))


def _count_opened_files(archive: Path, output: Path) -> int:
    opened_paths = []
    sys.addaudithook(lambda event, arguments: opened_paths.append(str(arguments[0])) if event == "open" else None)
    chapter(archive, output, titles=False)
    return sum(path.startswith(f"{archive}/") and Path(path).is_file() for path in list(opened_paths))


def _measure_identification(filesystem: FileSystem, location: str) -> BenchmarkResult:
    with filesystem.write_atomically("lecture.mp4") as path, path.open("wb") as file:
        file.truncate(RECORDING_BYTES)
    lecture = LectureFiles("lecture", media=next(filesystem.list()))
    response_sizes = []
    if isinstance(filesystem, S3FileSystem):
        filesystem.client.meta.events.register(
            "after-call.s3.GetObject", lambda parsed, **_: response_sizes.append(parsed["ContentLength"])
        )
    initial_bytes = psutil.Process().io_counters().read_chars
    seconds = measure_seconds(lambda: identify_lectures(filesystem, [lecture], {}))
    read_bytes = psutil.Process().io_counters().read_chars - initial_bytes + sum(response_sizes)
    filesystem.delete("lecture.mp4")
    return BenchmarkResult(f"Identifying a 4 GB recording {location}", seconds, note=f"{read_bytes >> 10} KiB read")
