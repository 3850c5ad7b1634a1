"""Runs a job without Ray: its stages are called one after another in this process."""

import time
from collections.abc import Iterator
from itertools import batched
from pathlib import Path
from typing import Any

from causalchapter.records.report import Report
from causalchapter.records.stages import LectureTask, Row
from causalchapter.settings import CaptionSettings
from causalchapter.store.lease import Lease
from causalchapter_actors.stage import StageFactory
from causalchapter_jobs.cluster.runtime import Location
from causalchapter_jobs.commands.caption import run_caption_job
from causalchapter_jobs.commands.chapter import run_chapter_job
from causalchapter_jobs.config import validate_settings
from causalchapter_jobs.run import Job
from causalchapter_jobs.throughput import ThroughputMeter


class LoopExecutor:
    def __init__(self, default_batch_size: int = 2) -> None:
        self._default_batch_size = default_batch_size
        #: The time of the work alone, after the models were loaded.
        self.elapsed_seconds = 0.0
        self.log_directory: Path | None = None

    def get_gpu_bytes(self) -> int:
        return 0

    def start_pipeline(
        self, job: Job, tasks: list[LectureTask], lease: Lease
    ) -> tuple[Iterator[Report], ThroughputMeter]:
        rows = self.run_stages(job.wire_pipeline(tasks), tasks, job.config.batch_videos)
        return (row.report for row in rows), ThroughputMeter({"read": 1}, {"read"})

    def run_stages(
        self, factories: list[StageFactory], tasks: list[LectureTask], batch_size: int | None = None
    ) -> Iterator[Row[Any]]:
        stages = [create_stage() for create_stage in factories]
        start_time = time.perf_counter()
        for batch in batched(tasks, batch_size or self._default_batch_size):
            rows = [Row.from_task(task) for task in batch]
            for stage in stages:
                rows = stage(rows)
            yield from rows
        self.elapsed_seconds = time.perf_counter() - start_time


def run_chapter_loop(source: Location, output: Location, **given: Any) -> float:
    """Returns the seconds that the work took, after the models were loaded."""
    executor = LoopExecutor()
    run_chapter_job(source, output, given, executor)
    return executor.elapsed_seconds


def run_caption_loop(source: Location, output: Location, **given: Any) -> float:
    executor = LoopExecutor(default_batch_size=32)
    run_caption_job(source, output, validate_settings(CaptionSettings, given), executor)
    return executor.elapsed_seconds
