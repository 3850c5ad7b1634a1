"""Damage to OUTPUT affects one lecture, and a rerun repairs it."""

import pytest

from causalchapter.errors import InputError, StoreError, StoreUnavailableError
from causalchapter.store.hashing import hash_values
from causalchapter.store.local import LocalFileSystem
from causalchapter_jobs import status
from support.workspace import list_processed_ids


@pytest.fixture
def finished(workspace):
    workspace.write_lecture("a", seed=1)
    workspace.write_lecture("b", seed=2)
    workspace.run_untitled(min_length=50)
    workspace.save_edit("a", "Mine")
    return workspace


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def overwrite_first_page(path):
    data = path.read_bytes()
    path.write_bytes(data[:30] + bytes(200) + data[230:])


@pytest.mark.parametrize("dataset", ["chapters", "transcripts", "videos"])
@pytest.mark.parametrize("damage_file", [truncate_file, overwrite_first_page, lambda path: path.unlink()])
def test_a_damaged_file_names_its_lecture_and_a_rerun_repairs_it(finished, dataset, damage_file):
    before = status(finished.output, chapters=True)
    path = finished.output / dataset / f"{hash_values('a')}.parquet"
    damage_file(path)

    damaged = status(finished.output, chapters=True)
    expected_ids = [] if dataset == "videos" else ["a"]  # The chapters' footer stands in for the row.
    assert list(damaged.damaged) == expected_ids
    assert [report.video_id for report in damaged.reports] == ["a", "b"]
    assert damaged.chapters["b"] == before.chapters["b"]

    assert list_processed_ids(finished.run_untitled()) == expected_ids
    after = status(finished.output, chapters=True)
    assert (after.damaged, after.chapters) == ({}, before.chapters)
    assert finished.store.read_table(dataset, hash_values("a"), len) > 0


@pytest.mark.parametrize("content", [b"", b'{"format_v', None])
def test_a_lost_header_is_restored_with_its_settings(finished, content):
    header = finished.output / "output.json"
    header.unlink() if content is None else header.write_bytes(content)
    assert len(status(finished.output).reports) == 2
    assert finished.run(titles=False).reports == []
    assert finished.store.header.job == "chapter"
    finished.write_lecture("c", seed=3)
    settings = finished.run(titles=False).reports[0].parsed_settings
    assert (settings["min_length"], settings["model"]) == (50, "untrained")


def test_damaged_bookkeeping_is_ignored_or_rebuilt(finished):
    for path in [
        *finished.output.glob("_runs/*"),
        *finished.output.glob("_state/*"),
        *finished.output.glob("_cache/*/*"),
    ]:
        truncate_file(path)
    (finished.output / "_state/README").write_text("A note.")
    assert len(status(finished.output).reports) == 2
    assert finished.run_untitled().reports == []
    truncate_file(finished.output / "chapters" / f"{hash_values('a')}.parquet")
    assert [report.status for report in finished.run_untitled().reports] == ["done"]  # Despite its damaged cache entry.


def test_a_failed_rerun_is_cleared_when_the_file_is_restored(finished):
    path = finished.archive / "a.vtt"
    original = path.read_text()
    path.write_text("<html>404</html>")
    assert len(finished.run_untitled().failed) == 1
    assert finished.read_edit_titles() == {"a": "Mine"}
    path.write_text(original)
    assert finished.run_untitled().reports == []
    assert finished.read_reports()["a"].status == "done"


def test_an_ignored_failure_is_not_retried_until_its_file_changes(finished):
    path = finished.archive / "corrupt.vtt"
    path.write_text("<html>404</html>")
    for _ in range(2):
        assert len(finished.run_untitled().failed) == 1
    assert finished.run_untitled(ignore_failures=True).reports == []
    run = finished.run_untitled()
    assert (run.reports, [report.video_id for report in run.plan.ignored]) == ([], ["corrupt"])
    path.write_text("<html>500</html>")
    assert len(finished.run_untitled().failed) == 1


def test_an_outage_of_the_store_is_not_blamed_on_the_input(finished, monkeypatch):
    finished.write_lecture("c", seed=3)
    read = LocalFileSystem.read
    read_counts = {"c.vtt": 0}

    def read_or_fail(filesystem, name):
        if name in read_counts:
            read_counts[name] += 1
            if read_counts[name] != 2:  # The first run fails while it hashes, and the second while it parses.
                raise StoreUnavailableError("503")
        return read(filesystem, name)

    monkeypatch.setattr(LocalFileSystem, "read", read_or_fail)
    for _ in range(2):
        with pytest.raises(StoreError) as raised:
            finished.run_untitled()
        assert not isinstance(raised.value, InputError)
    assert list(finished.read_reports()) == ["a", "b"]
