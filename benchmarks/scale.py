"""How time and memory grow with the length of a recording and with the size of an archive."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.inputs import BREAD_VIDEO, repeat_recording, write_subtitles
from benchmarks.result import BenchmarkResult, BenchmarkResults
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.records.stages import Row
from causalchapter.settings import IngestConfig
from causalchapter.store.inputs import create_default_tasks
from causalchapter_actors.read import ReadStage
from causalchapter_jobs import chapter

MIB = 1 << 20


def run_benchmark(device: object, tiny: bool) -> BenchmarkResults:
    from benchmarks.job import time_command

    # Each measurement runs in a new process that has not imported PyTorch, so that its peak memory is independent.
    with (
        TemporaryDirectory() as temporary_directory,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        root = Path(temporary_directory)
        for hours in (1, 6):
            path = repeat_recording(BREAD_VIDEO, root / f"{hours}.mp4", 31 * hours)
            yield pool.submit(_measure_reading, path, f"Reading {hours} h of sound and slides").result()
        for lecture_count in (500, 5000):
            archive = write_subtitles(root / str(lecture_count), lecture_count, 2)
            yield pool.submit(_measure_job, archive, lecture_count).result()
        for file_count in (10_000, 100_000):
            archive = _write_empty_files(root / f"tree{file_count}", file_count)
            seconds = time_command("chapter", archive, root / "output", "--dry-run")
            yield BenchmarkResult(f"`--dry-run` on {file_count:,} files", seconds)


def _write_empty_files(archive: Path, file_count: int) -> Path:
    """Each lecture has four files, and each course directory has 25 lectures."""
    for lecture_index in range(file_count // 4):
        course_directory = archive / str(lecture_index // 25)
        course_directory.mkdir(parents=True, exist_ok=True)
        for suffix in ("mp4", "en.vtt", "info.json", "jpg"):
            (course_directory / f"Lecture {lecture_index}.{suffix}").touch()
    return archive


def _measure_reading(path: Path, description: str) -> BenchmarkResult:
    archive = scan_archive(path)
    stage = ReadStage(archive.filesystem.uri, f"{path}.out", IngestConfig())
    start_time = time.perf_counter()
    stage([Row.from_task(task) for task in create_default_tasks(archive.scope, archive.lectures)])
    return BenchmarkResult(description, time.perf_counter() - start_time, note=f"peak {_read_peak_mib()} MiB")


def _measure_job(archive: Path, lecture_count: int) -> BenchmarkResult:
    rss_mib = []
    run = chapter(
        archive,
        f"{archive}.out",
        titles=False,
        model="untrained",
        progress=lambda _: rss_mib.append(psutil.Process().memory_info().rss // MIB),
    )
    note = f"driver: {rss_mib[1]} MiB at the first result, {rss_mib[-1]} at the last, peak {_read_peak_mib()}"
    return BenchmarkResult(
        f"{lecture_count:,} lectures of 2 minutes, `--model untrained --no-titles`", run.elapsed_seconds, note=note
    )


def _read_peak_mib() -> int:
    """Reads VmHWM, because getrusage would include the parent's memory from before this process started."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) // 1024
