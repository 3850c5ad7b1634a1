"""Commits, and what the catalog says about them."""

import json

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from causalchapter.errors import InputError
from causalchapter.records.chapter import Chapter, Link
from causalchapter.records.report import DONE, FAILED, Report
from causalchapter.store.arrow_codec import TableCodec
from causalchapter.store.catalog import Catalog
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from support.outputs import open_store


def make_chapters(count):
    return [
        Chapter(index, index + 1, title=f"t{index}", builds_on=[Link(earlier, 0.5) for earlier in range(index)])
        for index in range(count)
    ]


@pytest.fixture(params=["local", "s3"])
def filesystem(request, tmp_path):
    return open_filesystem(tmp_path if request.param == "local" else request.getfixturevalue("bucket") + "/out put")


def test_a_commit_replaces_and_never_adds(filesystem):
    store = OutputStore(filesystem)
    store.write_result(Report("a", DONE, fingerprint="one"), make_chapters(3), [])
    store.write_result(Report("a", DONE, fingerprint="two"), make_chapters(2), [])
    assert store.read_predicted_chapters() == {"a": make_chapters(2)}
    assert [report.fingerprint for report in Catalog(store).list_reports()] == ["two"]


def test_a_failed_rerun_leaves_the_chapters(filesystem):
    store = OutputStore(filesystem)
    store.write_result(Report("a", DONE, fingerprint="one"), make_chapters(1), [])
    store.commit(Report("a", FAILED, "broken", fingerprint="two"), None)
    assert store.read_predicted_chapters() == {"a": make_chapters(1)}
    (stored,) = Catalog(store).lectures.values()
    assert (stored.result.fingerprint, stored.failure.error, stored.damage) == ("one", "broken", None)


@pytest.mark.parametrize(
    ("write_count", "fingerprint", "is_damaged"), [(0, "one", False), (1, "one", True), (2, "two", False)]
)
def test_after_a_crash_at_any_write_the_catalog_describes_the_chapters(
    tmp_path, monkeypatch, write_count, fingerprint, is_damaged
):
    store = open_store(tmp_path)
    store.write_result(Report("a", DONE, fingerprint="one"), make_chapters(1), [])
    allowed_writes = iter([store.filesystem.write] * write_count)
    monkeypatch.setattr(store.filesystem, "write", lambda *arguments: next(allowed_writes)(*arguments))
    with pytest.raises(StopIteration):
        store.write_result(Report("a", DONE, fingerprint="two"), make_chapters(2), [])

    catalog = Catalog(open_store(tmp_path))
    assert [report.fingerprint for report in catalog.list_reports()] == [fingerprint]
    assert len(store.read_predicted_chapters()["a"]) == (2 if fingerprint == "two" else 1)
    assert bool(catalog.list_damage()) == is_damaged


def test_the_datasets_open_as_they_are_even_if_a_file_holds_only_nulls(tmp_path):
    store = open_store(tmp_path)
    store.write_result(Report("untitled", DONE), [Chapter(0, 1)], [])
    store.write_report(Report("broken", FAILED, "why"))
    store.write_result(Report("x/=y [1]", DONE), make_chapters(2), [])
    for dataset in ("chapters", "videos"):
        assert pq.read_table(tmp_path / dataset).num_rows == len(pd.read_parquet(tmp_path / dataset)) == 3
    query = f"select video_id, chapter, builds_on from '{tmp_path}/chapters/*.parquet' where title = 't1'"
    assert duckdb.sql(query).fetchall() == [("x/=y [1]", 1, [{"chapter": 0, "support": 0.5}])]


def test_a_stored_column_cannot_lose_its_field():
    with pytest.raises(TypeError, match="no field for the stored columns"):
        TableCodec(Link, pa.schema({"renamed": pa.int64()}))


def test_an_output_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "output.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="newer CausalChapter"):
        open_store(tmp_path)


def test_another_programs_output_json_is_not_overwritten(tmp_path):
    (tmp_path / "output.json").write_text("[1, 2]")
    with pytest.raises(InputError, match="is not CausalChapter's"):
        open_store(tmp_path)


def test_the_file_systems_behave_alike(filesystem):
    for name in ("a", "d/b", "d/.hidden", "dd/c"):
        filesystem.write(name, name.encode())
    assert [entry.name for entry in filesystem.list("d")] == ["d/b"]
    assert [entry.name for entry in filesystem.list(recursive=False)] == ["a"]
    with filesystem.open("d/b") as file:
        assert file.seek(-1, 2) == 2
        assert file.read() == b"b"
    assert filesystem.read_range("dd/c", 1, 2) == b"d/"
    assert filesystem.create("d/new", b"1")
    assert not filesystem.create("d/new", b"2")
    assert filesystem.read("d/new") == b"1"
    filesystem.delete_directory("d")
    assert sorted(entry.name for entry in filesystem.list()) == ["a", "dd/c"]
    with pytest.raises(FileNotFoundError):
        filesystem.read("d/b")
