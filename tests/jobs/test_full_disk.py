"""A full disk stops the job, is named, and fails no lecture. Mounting needs privileges, so the errors are injected."""

import errno
import os
import shutil
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import pytest

from causalchapter.errors import DiskFullError, InputError
from causalchapter.records.lecture_files import LectureFiles
from causalchapter.records.report import Report
from causalchapter.records.stages import LectureTask, Row
from causalchapter_actors.full_disk import find_full_disk_error
from causalchapter_actors.isolation.supervisor import Supervisor
from causalchapter_actors.stage import encode_rows
from causalchapter_jobs import status
from causalchapter_jobs.cli.main import run_command
from support.inputs import TIDES_SUBTITLES
from support.processes import (
    install_startup_script,
    list_process_tree,
    run_cli,
    start_cli,
    wait_for_exit,
    wait_until_exited,
)

FULL_DIRECTORY_SCRIPT = """
import errno, os, sys
def fail_writes(event, arguments):
    if event == "open" and str(arguments[0]).startswith({directory!r}) and arguments[2] & os.O_CREAT:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
sys.addaudithook(fail_writes)
"""
FILLING_DISK_SCRIPT = """
import os, shutil
get_disk_usage = shutil.disk_usage
def get_disk_usage_until_marker(path):
    usage = get_disk_usage(path)
    return usage._replace(free=0) if os.path.exists({marker_path!r}) else usage
shutil.disk_usage = get_disk_usage_until_marker
"""
#: A module for the worker subprocess to import. Its stages fail to download a model, as open_clip does.
DOWNLOADING_STAGES_MODULE = """
import errno, os
from causalchapter_actors.stage import Stage

def download_model(*_):
    try:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), "/models/weights.incomplete")
    except OSError:
        raise FileNotFoundError("Failed to download file")

class InConstructor(Stage):
    __init__ = download_model

class InRow(Stage):
    name = "encode"
    process_row = download_model

class InBatch(Stage):
    name = "title"
    process_batch = download_model
"""


def set_full_directory(monkeypatch, full_directory):
    def get_disk_usage(path):
        return SimpleNamespace(free=0 if str(path) == str(full_directory) else 1 << 40)

    monkeypatch.setattr(shutil, "disk_usage", get_disk_usage)


@pytest.mark.slow
def test_a_full_output_disk_stops_a_run_on_ray(tmp_path):
    output = tmp_path / "output"
    script = FULL_DIRECTORY_SCRIPT.format(directory=str(output / "chapters"))
    environment = install_startup_script(tmp_path / "site", script)
    _, stderr = run_cli("chapter", TIDES_SUBTITLES, output, "--no-titles", env=environment, expected_status=2)
    messages = [line for line in stderr.splitlines() if " of 1 lectures" not in line]
    assert messages == [f"causalchapter: the job stopped: {DiskFullError(output)}"]
    assert status(output).reports == []


@pytest.mark.slow
def test_a_temporary_directory_that_fills_stops_a_run_on_ray(tmp_path):
    marker_path = tmp_path / "is_full"
    environment = install_startup_script(tmp_path / "site", FILLING_DISK_SCRIPT.format(marker_path=str(marker_path)))
    output = tmp_path / "output"
    job = start_cli("chapter", TIDES_SUBTITLES, output, "--no-titles", env=environment | {"RAY_TMPDIR": "/tmp"})
    assert job.stderr.readline() == "0 of 1 lectures\n"
    processes = list_process_tree(job.pid)
    marker_path.touch()
    _, stderr = wait_for_exit(job, expected_status=2)
    assert stderr == f"causalchapter: {DiskFullError('/tmp')}\n"
    assert status(output).reports == []
    wait_until_exited(processes)


def test_a_full_temporary_directory_stops_the_job_before_ray_starts(tmp_path, monkeypatch, capsys):
    temporary_directory = tmp_path / "tmp"
    monkeypatch.setenv("RAY_TMPDIR", str(temporary_directory))
    set_full_directory(monkeypatch, temporary_directory)
    assert run_command(["chapter", str(TIDES_SUBTITLES), str(tmp_path / "output"), "--no-titles"]) == 2
    assert capsys.readouterr().err == f"causalchapter: {DiskFullError(temporary_directory)}\n"
    assert list(temporary_directory.iterdir()) == []


@pytest.mark.parametrize("stage_name", ["InConstructor", "InRow", "InBatch"])
def test_a_full_model_cache_stops_a_worker_and_fails_no_lecture(tmp_path, monkeypatch, stage_name):
    (tmp_path / "downloading_stages.py").write_text(DOWNLOADING_STAGES_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    create_stage = partial(getattr(import_module("downloading_stages"), stage_name))
    table = encode_rows([Row.from_task(LectureTask(Report("lecture"), LectureFiles("lecture")))])
    with pytest.raises(DiskFullError, match="the disk that holds /models is full"):
        Supervisor(create_stage, time_limit_s=30)(table)


@pytest.mark.parametrize(
    "error", [OSError(errno.EDQUOT, os.strerror(errno.EDQUOT)), RuntimeError("No space left on device (os error 28)")]
)
@pytest.mark.parametrize("full_name", ["models", "tmp"])
def test_an_error_without_a_filename_names_the_fullest_directory(tmp_path, monkeypatch, error, full_name):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "models"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    (tmp_path / full_name).mkdir()
    set_full_directory(monkeypatch, tmp_path / full_name)
    assert find_full_disk_error(error).args == (str(tmp_path / full_name),)


@pytest.mark.parametrize("error", [OSError(errno.EIO, "I/O error"), InputError("No space left on device.mp4: corrupt")])
def test_other_errors_are_not_a_full_disk(error):
    assert find_full_disk_error(error) is None
