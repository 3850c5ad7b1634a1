"""Interrupted and concurrent exports, full disks and damaged ledgers."""

import errno
import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from causalchapter.errors import DiskFullError
from causalchapter.store.export_ledger import LEDGER_NAME, read_ledger
from causalchapter.store.locations import open_filesystem
from causalchapter_jobs import export
from support.inputs import ROOT
from support.outputs import commit_result

VIDEO_IDS = [f"c/{index}" for index in range(6)]
#: Sends itself a signal when its third file is complete and has yet to be renamed.
INTERRUPTED_EXPORT_SCRIPT = """
import itertools, os, pathlib, sys
from causalchapter_jobs import export

file_numbers = itertools.count(1)
replace_path = pathlib.Path.replace

def replace_or_interrupt(path, target):
    if target.suffix == ".vtt" and next(file_numbers) == 3:
        os.kill(os.getpid(), int(sys.argv[3]))
    return replace_path(path, target)

pathlib.Path.replace = replace_or_interrupt
export(sys.argv[1], sys.argv[2])
"""


def commit_lectures(output, title):
    for video_id in VIDEO_IDS:
        commit_result(output, video_id, [title], [0])


def assert_next_export_replaces_every_file(output, destination):
    commit_lectures(output, "Final")
    assert export(output, destination).failed == {}
    assert all("Final" in (destination / f"{video_id}.chapters.vtt").read_text() for video_id in VIDEO_IDS)
    assert not list(destination.rglob("*.partial"))
    assert len(json.loads((destination / LEDGER_NAME).read_bytes())) == len(VIDEO_IDS)


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGKILL])
def test_a_rerun_repairs_an_interrupted_export(output, destination, signal_number):
    commit_lectures(output, "First")
    export(output, destination)
    commit_lectures(output, "Second")
    script = f"import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)\n{INTERRUPTED_EXPORT_SCRIPT}"
    process = subprocess.run([sys.executable, "-c", script, output, destination, str(int(signal_number))])
    assert process.returncode == -signal_number
    assert list(destination.rglob("*.partial"))
    assert_next_export_replaces_every_file(output, destination)


@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_a_rerun_repairs_a_truncated_ledger(output, destination, kept_fraction):
    commit_lectures(output, "First")
    export(output, destination)
    data = (destination / LEDGER_NAME).read_bytes()
    (destination / LEDGER_NAME).write_bytes(data[: int(kept_fraction * len(data))])
    assert_next_export_replaces_every_file(output, destination)


def test_the_complete_entries_of_a_truncated_released_ledger_are_used(destination):
    shutil.copytree(ROOT / "tests/fixtures/version_1/exported", destination)
    (destination / LEDGER_NAME).write_bytes((destination / LEDGER_NAME).read_bytes()[:-9])
    names = ["biology/bread.chapters.vtt", "computing/hash-tables.chapters.vtt"]
    assert list(read_ledger(open_filesystem(destination))) == names


@pytest.mark.parametrize("successful_write_count", [0, 1, 2, 5, 8, 9])
def test_a_full_disk_stops_the_export_and_a_rerun_repairs_it(output, destination, monkeypatch, successful_write_count):
    commit_lectures(output, "First")
    write_numbers = iter(range(100))
    write_bytes = Path.write_bytes

    def write_until_full(path, data):
        # The lease is exempt: this process stays alive, so the rerun would wait for the lease to expire.
        if path.parent.name != "_runs" and next(write_numbers) >= successful_write_count:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        with pytest.raises(DiskFullError, match=f"{destination} is full"):
            export(output, destination)
    assert_next_export_replaces_every_file(output, destination)


@pytest.mark.parametrize("is_s3", [False, True])
def test_concurrent_exports_lose_no_ledger_entry(output, destination, request, is_s3):
    destination = request.getfixturevalue("bucket") if is_s3 else destination
    commit_lectures(output, "First")
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda name: export(output, destination, format=name), ["webvtt", "webvtt", "json"]))
    assert [result.failed for result in results] == [{}, {}, {}]
    assert sum(len(result.new_files) for result in results) == 2 * len(VIDEO_IDS)
    assert len(read_ledger(open_filesystem(destination))) == 2 * len(VIDEO_IDS)
