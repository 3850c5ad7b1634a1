"""Runs a job's stages on Ray."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from causalchapter.errors import InputError, StoreError, describe_error
from causalchapter.records.lecture_files import MISSING_VERSION
from causalchapter.records.report import Report
from causalchapter.records.stages import LectureTask, Row
from causalchapter.store.lease import Lease
from causalchapter.store.locations import resolve_location
from causalchapter.store.model_directory import SHIPPED_MODEL, UNTRAINED_MODEL
from causalchapter_actors.stage import StageFactory
from causalchapter_jobs.cluster.hardware import list_gpu_bytes, run_on_each_node
from causalchapter_jobs.cluster.pool_sizing import provision_speech_gpu, size_pools
from causalchapter_jobs.cluster.runtime import Runtime
from causalchapter_jobs.config import ASSUMED_GPU_BYTES
from causalchapter_jobs.pipeline import run_on_ray
from causalchapter_jobs.run import Job
from causalchapter_jobs.throughput import ThroughputMeter


class RayExecutor:
    """Ray starts on first use, so a run with nothing to do never starts it."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @property
    def log_directory(self) -> Path | None:
        return self._runtime.log_directory

    def get_gpu_bytes(self) -> int:
        """The memory of the smallest card, or 0 if the job has no GPU."""
        if self._runtime.max_gpu_count == 0 or not self._runtime.hardware.gpu_count:
            return 0
        return min(chain.from_iterable(run_on_each_node(list_gpu_bytes)), default=ASSUMED_GPU_BYTES)

    def start_pipeline(
        self, job: Job, tasks: list[LectureTask], lease: Lease
    ) -> tuple[Iterator[Report], ThroughputMeter]:
        hardware = provision_speech_gpu(self._runtime.hardware, tasks)
        pools = size_pools(job.wire_pipeline(tasks), tasks, hardware, job.config.batch_videos)
        if not self._runtime.is_private:
            _check_worker_access(_list_required_files(job, tasks, lease))
        max_actors = {pool.stage_name: pool.max_size for pool in pools if pool.stage_name != "commit"}
        meter = ThroughputMeter(max_actors, {pool.stage_name for pool in pools if pool.uses_cpu_lock})
        return (row.report for row in run_on_ray(tasks, pools, job.config.time_limit)), meter

    def run_stages(
        self, stages: list[StageFactory], tasks: list[LectureTask], time_limit_s: float
    ) -> Iterator[Row[Any]]:
        """For training, which takes the last stage's data and commits nothing."""
        return run_on_ray(tasks, size_pools(stages, tasks, self._runtime.hardware), time_limit_s)


def _list_required_files(job: Job, tasks: list[LectureTask], lease: Lease) -> list[tuple[str, str]]:
    """One file in each location that the workers need, as (URI, name)."""
    files = [(job.store.filesystem.uri, lease.name)]
    usable = (task.files for task in tasks if not task.report.error)
    entries = (entry for lecture in usable for entry in lecture.recordings + lecture.subtitle_entries)
    if entry := next((entry for entry in entries if entry.version != MISSING_VERSION), None):
        filesystem, name = resolve_location(job.scope.filesystem, entry.name)
        files.append((filesystem.uri, name))
    for artifact in job.artifacts:
        if artifact and artifact.uri not in (UNTRAINED_MODEL, SHIPPED_MODEL):
            files.append((artifact.uri, artifact.header_name))
    return files


def _check_worker_access(files: list[tuple[str, str]]) -> None:
    import ray

    task = ray.remote(_find_unreadable_file).options(num_cpus=0.05, max_retries=-1)
    if failure := ray.get(task.remote(files)):
        raise InputError(f"the workers cannot read {failure}. Every node must see INPUT, OUTPUT and any --model")


def _find_unreadable_file(files: list[tuple[str, str]]) -> str | None:
    from causalchapter.ingest.archive.scanning import open_input

    for uri, name in files:
        try:
            open_input(uri).open(name).close()
        except (InputError, StoreError, OSError) as error:
            return f"{uri}/{name} ({describe_error(error)})"
    return None
