"""Every run leaves a record and a log in OUTPUT. No test here starts Ray."""

import json
import signal
import subprocess
import sys
from datetime import UTC, datetime
from unittest.mock import Mock

import duckdb
import pytest

from causalchapter.errors import InputError
from causalchapter.store.lease import Lease
from causalchapter.store.locations import open_filesystem
from causalchapter_jobs import caption, chapter, status
from causalchapter_jobs.cli.main import run_command
from causalchapter_jobs.commands.chapter import run_chapter_job
from causalchapter_jobs.redaction import redact_secrets
from support.inputs import ROOT
from support.outputs import commit_result
from support.runs import CommitOnlyExecutor, read_log, read_stored_records, run_quickly

#: The command line, with an executor that sends a signal after it has committed two lectures and reported one.
SIGNALLED_RUN_SCRIPT = """
import os, signal, sys
from causalchapter_jobs.cli.main import main
from causalchapter_jobs.commands import chapter
from support.runs import CommitOnlyExecutor

def send_signal(commit_count):
    if commit_count == 2:
        signal.raise_signal(signal.{signal_name})

signal.signal(signal.SIGINT, signal.SIG_DFL)
chapter.RayExecutor = lambda runtime: CommitOnlyExecutor(send_signal)
sys.exit(main())
"""


@pytest.fixture
def workspace(workspace):
    for seed, name in enumerate("abc"):
        workspace.write_lecture(name, seed)
    return workspace


def run_until_signal(workspace, signal_name):
    script = SIGNALLED_RUN_SCRIPT.format(signal_name=signal_name)
    script = f"import sys; sys.path[:0] = [{str(ROOT)!r}, {str(ROOT / 'tests')!r}]{script}"
    arguments = ["chapter", workspace.archive, workspace.output, "--no-titles"]
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, timeout=120).returncode


def test_a_record_has_the_counts_and_ids_and_the_log_names_each_failure(workspace):
    (workspace.archive / "corrupt.vtt").write_text("<html>404</html>")
    run = workspace.run_untitled()
    (record,) = read_stored_records(workspace.output)
    assert record == run.as_dict() == status(workspace.output).as_dict()["last_run"]
    assert (record["outcome"], record["exit_status"], record["changed_ids"]) == ("failed", 1, ["a", "b", "c"])
    assert record["counts"].items() >= {"to_do": 4, "left": 0, "done": 3, "failed": 1}.items()
    assert record["started_at"] < record["finished_at"]
    assert f"failed    corrupt: {record['failures']['corrupt']}\n" in read_log(workspace.output, record["run_id"])


def test_each_night_has_its_own_outcome(workspace):
    first_record = run_quickly(workspace).record
    assert (first_record.tokens.sent, list(first_record.warnings)) == (300, ["a", "b", "c"])
    run_quickly(workspace)
    workspace.rename_lecture("a", "renamed")
    (workspace.archive / "b.vtt").unlink()
    last_record = run_quickly(workspace, prune=True).record
    assert (last_record.changed_ids, last_record.moved_ids, last_record.pruned_ids) == ([], {"renamed": "a"}, ["b"])
    workspace.archive.rename(workspace.root / "unmounted")
    with pytest.raises(InputError):
        run_quickly(workspace)

    records = read_stored_records(workspace.output)
    assert [record["outcome"] for record in records] == ["succeeded", "idle", "succeeded", "error"]
    result = status(workspace.output)
    assert result.last_run.exit_status == 2
    assert "no such file or directory" in result.last_run.cause
    assert result.last_completed_at == last_record.finished_at


def test_the_rows_say_which_run_made_them_and_when(workspace):
    start_time = datetime.now(UTC).replace(microsecond=0)
    run_quickly(workspace)
    workspace.write_lecture("new", seed=9)
    run_id = run_quickly(workspace).record.run_id
    query = f"select video_id from '{workspace.output}/videos/*.parquet' where run_id = '{run_id}'"
    assert duckdb.sql(query).fetchall() == [("new",)]
    assert all(start_time <= report.finished_at <= datetime.now(UTC) for report in status(workspace.output).reports)


@pytest.mark.parametrize(
    ("signal_name", "exit_status", "outcome"),
    [("SIGINT", 130, "stopped"), ("SIGKILL", -signal.SIGKILL, "killed")],
)
def test_an_interrupted_run_has_true_counts(workspace, signal_name, exit_status, outcome):
    assert run_until_signal(workspace, signal_name) == exit_status
    result = status(workspace.output).as_dict()
    assert (result["counts"], result["left"], result["running"]) == ({"done": 2}, 1, False)
    record = result["last_run"]
    assert (record["outcome"], record["changed_ids"], record["counts"]["left"]) == (outcome, ["a", "b"], 1)

    assert run_quickly(workspace).record.changed_ids == ["c"]
    assert read_stored_records(workspace.output)[0] == record


def test_status_is_true_before_a_first_run_has_a_plan(workspace):
    snapshots = []
    executor = CommitOnlyExecutor()
    executor.get_gpu_bytes = lambda: snapshots.append(status(workspace.output).as_dict()) or 0
    run_chapter_job(workspace.archive, workspace.output, {"titles": False}, executor)
    assert snapshots[0].items() >= {"videos": 0, "running": True, "left": 3, "last_run": None}.items()


def test_a_run_that_is_refused_the_lease_does_not_hide_its_holder(workspace, monkeypatch):
    monkeypatch.setattr("causalchapter.store.lease.RENEW_S", 0.1)

    def start_second_run(commit_count):
        if commit_count == 1:
            with pytest.raises(InputError, match="another job"):
                run_quickly(workspace)
            result = status(workspace.output)
            assert (result.is_running, result.left_count, result.last_run.outcome) == (True, 2, "error")
            assert "planned" in read_log(workspace.output, result.run.run_id)

    run = run_quickly(workspace, start_second_run)
    assert status(workspace.output).last_run == run.record


def test_an_unexpected_exception_is_recorded_with_its_traceback(workspace):
    with pytest.raises(KeyError):
        run_quickly(workspace, Mock(side_effect=KeyError("engine")))
    record = status(workspace.output).last_run
    assert (record.outcome, record.cause) == ("error", "KeyError: 'engine'")
    assert "traceback Traceback" in read_log(workspace.output, record.run_id)


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--min-length", "-1"], "min_length"), (["--config", "missing.toml"], "missing.toml")]
)
def test_invalid_settings_are_recorded_except_in_a_dry_run(workspace, flags, cause):
    command_line = ["chapter", str(workspace.archive), str(workspace.output), *flags]
    assert run_command([*command_line, "--dry-run"]) == 2
    assert not workspace.output.exists()
    assert run_command(command_line) == 2
    assert cause in status(workspace.output).last_run.cause


def test_a_directory_that_is_not_an_output_is_left_alone(workspace):
    commit_result(workspace.output)
    foreign_directory = workspace.root / "foreign"
    open_filesystem(foreign_directory).write("output.json", b"[]")
    paths = sorted(workspace.root.rglob("*"))
    for job, source, output, settings in [
        (chapter, workspace.output, workspace.archive, {}),  # The arguments are swapped.
        (chapter, workspace.output, workspace.archive, {"min_length": -1}),
        (chapter, workspace.archive, foreign_directory, {}),
        (caption, workspace.archive, workspace.output, {}),
    ]:
        with pytest.raises(InputError):
            job(source, output, **settings)
    assert sorted(workspace.root.rglob("*")) == paths


def test_the_records_of_an_output_inside_the_input_are_not_lectures(workspace):
    workspace.output = workspace.archive / "output"
    assert run_quickly(workspace).record.counts.to_do == 3
    assert run_quickly(workspace).record.outcome == "idle"


def test_no_key_is_stored(workspace, monkeypatch):
    monkeypatch.setenv("CAUSALCHAPTER_LLM_API_KEY", "secret-of-the-server")
    with pytest.raises(InputError):
        chapter(workspace.archive, workspace.output, min_length="secret-of-the-server")
    with pytest.raises(InputError):
        chapter("https://user:secret@host/lectures?signature=secret", workspace.output)
    assert len(read_stored_records(workspace.output)) == 2
    assert not [path for path in workspace.output.rglob("*.*") if b"secret" in path.read_bytes()]


def test_redaction_keeps_ordinary_text():
    text = "s3://bucket/what?/a@b.mp4: see https://host/v1: is it up?"
    assert redact_secrets(text) == text


def test_a_run_on_s3_is_recorded(workspace, bucket):
    run = run_chapter_job(workspace.archive, bucket, {"titles": False}, CommitOnlyExecutor())
    assert status(bucket).last_run == run.record
    assert read_log(bucket, run.record.run_id).endswith("ended     succeeded\n")


def test_a_damaged_record_is_skipped(workspace):
    first_record = run_quickly(workspace).record
    run_id = run_quickly(workspace).record.run_id
    (workspace.output / f"_history/{run_id}.json").write_text(json.dumps({"run_id": run_id}))
    assert status(workspace.output).last_run == first_record
    with Lease(open_filesystem(workspace.output)):
        assert status(workspace.output).last_run == first_record
