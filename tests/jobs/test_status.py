"""`status` in its three formats, and the index that keeps it quick."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from causalchapter.errors import InputError
from causalchapter.store.local import LocalFileSystem
from causalchapter_jobs import status
from causalchapter_jobs.cli.main import run_command
from support.outputs import commit_result
from support.runs import run_quickly


@pytest.fixture
def workspace(workspace):
    workspace.output = workspace.root / 'a "quoted" \\ name'
    for seed, name in enumerate("abc"):
        workspace.write_lecture(name, seed)
    return workspace


@pytest.fixture
def list_files_read_by_status(monkeypatch):
    def list_files(output):
        names = []
        read = LocalFileSystem.read
        with monkeypatch.context() as patch:
            patch.setattr(LocalFileSystem, "read", lambda self, name: names.append(name) or read(self, name))
            status(output).as_dict()
        return [name for name in names if name.startswith(("chapters/", "transcripts/", "videos/"))]

    return list_files


def read_metrics(output, capsys):
    """Values by name and by the value of any second label."""
    assert run_command(["status", str(output), "--format", "prometheus"]) == 0
    metrics = {}
    for family in text_string_to_metric_families(capsys.readouterr().out):
        for sample in family.samples:
            assert sample.labels.pop("output") == str(output)
            metrics[sample.name.removeprefix("causalchapter_"), *sample.labels.values()] = sample.value
    return metrics


def test_a_failed_night_differs_from_a_healthy_one(workspace, capsys):
    record = run_quickly(workspace).record
    healthy = read_metrics(workspace.output, capsys)
    assert (healthy["lectures", "done"], healthy["last_run_llm_tokens", "sent"]) == (3, 300)
    assert (healthy["last_run_outcome", "succeeded"], healthy["last_run_outcome", "error"]) == (1, 0)

    with pytest.raises(InputError):
        run_quickly(workspace, model="nowhere")
    failed = read_metrics(workspace.output, capsys)
    assert (failed["last_run_outcome", "succeeded"], failed["last_run_outcome", "error"]) == (0, 1)
    assert failed["last_completion_timestamp_seconds",] == pytest.approx(record.finished_at.timestamp(), abs=1e-3)
    run_command(["status", str(workspace.output)])
    lines = capsys.readouterr().out.splitlines()
    assert lines[-3].startswith("The last run started on ")
    assert lines[-2].startswith("  error: ")
    assert "nowhere" in lines[-2]


def test_an_output_without_records_has_metrics(tmp_path, capsys):
    commit_result(tmp_path)
    assert read_metrics(tmp_path, capsys)["last_completion_timestamp_seconds",] == 0


def test_after_a_run_status_reads_no_lectures_files(workspace, list_files_read_by_status):
    run_quickly(workspace)
    assert list_files_read_by_status(workspace.output) == []


def test_during_a_run_status_reads_only_the_latest_commits(workspace, list_files_read_by_status, monkeypatch):
    monkeypatch.setattr("causalchapter_jobs.run.CATALOG_SAVE_INTERVAL_S", 0)
    file_counts = []
    run_quickly(workspace, lambda _: file_counts.append(len(list_files_read_by_status(workspace.output))))
    assert file_counts == [3, 3, 3]


def test_status_rebuilds_a_missing_index_of_many_lectures(tmp_path, list_files_read_by_status, monkeypatch):
    monkeypatch.setattr("causalchapter.store.catalog.MAX_UNINDEXED_LECTURES", 1)
    for video_id in ("a", "b"):
        commit_result(tmp_path, video_id)
    assert len(list_files_read_by_status(tmp_path)) == 6
    assert list_files_read_by_status(tmp_path) == []
    assert [report.video_id for report in status(tmp_path).reports] == ["a", "b"]
