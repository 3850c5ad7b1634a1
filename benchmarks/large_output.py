"""The time and the peak memory of commands on an OUTPUT of 20,000 lectures."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.result import BenchmarkResult, BenchmarkResults
from causalchapter.records.chapter import Chapter
from causalchapter.records.report import DONE, Report
from causalchapter.records.transcript import Unit
from causalchapter.store.catalog import Catalog
from causalchapter.store.hashing import hash_values
from causalchapter.store.header import OutputHeader
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore

LECTURE_COUNT = 20_000
COURSE_SIZE = 25
#: As long as the `settings` column of a real result.
SETTINGS = '{"model": "' + "0" * 600 + '"}'
LISTING_SCRIPT = """
import os, sys
for dataset in ("chapters", "transcripts", "videos"):
    for entry in os.scandir(f"{sys.argv[1]}/{dataset}"):
        entry.stat()
"""
LAUNCHER_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


def create_output(directory: Path, lecture_count: int) -> None:
    store = OutputStore(open_filesystem(directory))
    store.write_header(OutputHeader("chapter"))
    chapters = [Chapter(300 * index, 300 * index + 300, title=f"Topic {index}") for index in range(10)]
    units = [Unit(300 * index, 300 * index + 5, f"Sentence {index}.") for index in range(10)]
    for index in range(lecture_count):
        course = f"course-{index // COURSE_SIZE}"
        report = Report(
            f"{course}/lecture-{index}",
            DONE,
            duration_s=3000,
            language="en",
            course=course,
            source="/archive",
            captions=f"{course}/lecture-{index}.vtt",
            transcript_source="captions",
            chapter_count=len(chapters),
            settings=SETTINGS,
            fingerprint=hash_values("fingerprint", index),
            content_id=hash_values("content", index),
            input_hash=hash_values("input", index),
        )
        store.write_result(report, chapters, units)
    Catalog(store).save()  # Every job ends with this.


def run_benchmark(device: object, tiny: bool) -> BenchmarkResults:
    with TemporaryDirectory() as temporary_directory:
        output = Path(temporary_directory, "output")
        create_output(output, LECTURE_COUNT)
        yield from measure_commands(output, Path(temporary_directory, "exported"))


def measure_commands(output: Path, destination: Path) -> BenchmarkResults:
    """The floor is a process that only lists the datasets, which is how damage and new commits are noticed."""
    floor_seconds, _ = measure_process("-c", LISTING_SCRIPT, output)
    commands = {
        f"`status` on {LECTURE_COUNT:,} lectures": ["status", output],
        "`status --format prometheus` on them": ["status", output, "--format", "prometheus"],
        f"`export --course` of {COURSE_SIZE} of them": ["export", output, destination, "--course", "course-7"],
    }
    for description, arguments in commands.items():
        seconds, peak_mb = measure_process("-m", "causalchapter_jobs", *arguments)
        yield BenchmarkResult(description, seconds, {"listing": floor_seconds}, f"CPU time; peak {peak_mb} MB")


def measure_process(*arguments: object) -> tuple[float, int]:
    """Returns CPU seconds and peak MB. A child inherits its parent's peak, so a small process starts this one."""
    command = [sys.executable, "-c", LAUNCHER_SCRIPT, sys.executable, *map(str, arguments)]
    seconds, peak_kib = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    return float(seconds), int(peak_kib) * 1024 // 10**6
