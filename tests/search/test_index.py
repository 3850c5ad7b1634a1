"""The index after pruning, renaming, corruption and damage."""

import random
import shutil
from contextlib import closing

import numpy as np
import pytest

from causalchapter.errors import DiskFullError
from causalchapter.records.chapter import ChapterMarker
from causalchapter.records.report import FAILED, Report
from causalchapter.records.transcript import Unit
from causalchapter.search import database
from causalchapter.search.index import SearchIndex, erase_deleted_lectures, update_output_index
from causalchapter.search.vector_index import VectorIndex
from causalchapter.store.hashing import hash_values
from causalchapter.store.output import OutputStore
from causalchapter_jobs import search
from support.outputs import commit_result, open_store
from support.workspace import make_sentences, make_subtitles

PRIVATE_WORD = "zyzzyx"
PAGE_BYTES = 4096


@pytest.fixture(autouse=True)
def embedded_texts(monkeypatch, tmp_path):
    """Replaces the embedding model with one that records its input, and isolates the per-user cache."""
    texts = []

    def embed_texts(batch):
        texts.extend(batch)
        return np.full((len(batch), 256), 1 / 16, np.float32)

    monkeypatch.setattr(VectorIndex, "embedder", staticmethod(embed_texts))
    monkeypatch.setattr(database, "user_cache_path", lambda name: tmp_path / "cache")
    return texts


def read_all_bytes(directory):
    return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())


def list_hit_ids(output, query, **settings):
    return [hit.video_id for hit in search(output, query, meaning=False, **settings)]


def test_prune_erases_a_lecture_from_the_index(workspace):
    for seed in range(3):
        workspace.write_lecture(str(seed), seed)
    path = workspace.archive / f"{PRIVATE_WORD}.vtt"
    path.write_text(make_subtitles([f"{PRIVATE_WORD} {sentence}" for sentence in make_sentences(9)]))
    workspace.run_untitled(prune=True)
    assert set(list_hit_ids(workspace.output, PRIVATE_WORD)) == {PRIVATE_WORD}

    path.unlink()
    workspace.run_untitled(prune=True)
    index_bytes = read_all_bytes(workspace.output / "_index")
    assert PRIVATE_WORD[1:].encode() not in index_bytes  # FTS5 omits the prefix that a term shares with the previous.
    assert make_sentences(0)[0].encode() in index_bytes


def test_the_per_user_index_of_an_s3_output_is_erased(bucket, tmp_path):
    commit_result(bucket, "a", units=[Unit(0, 5, f"Das Wort ist {PRIVATE_WORD}.")], language="de")
    commit_result(bucket, "b")
    update_output_index(open_store(bucket))
    erase_deleted_lectures(open_store(bucket))
    assert not (tmp_path / "cache").exists()
    assert list_hit_ids(bucket, PRIVATE_WORD) == ["a"]
    (next((tmp_path / "cache").iterdir()) / "index-1.sqlite").write_text(PRIVATE_WORD)  # An earlier release's.
    open_store(bucket).delete_result(hash_values("a"))
    erase_deleted_lectures(open_store(bucket))
    index_bytes = read_all_bytes(tmp_path / "cache")
    assert PRIVATE_WORD[1:].encode() not in index_bytes
    assert b"Then go on." in index_bytes


def test_renamed_and_relocated_lectures_are_not_embedded_again(workspace, embedded_texts):
    for seed in (1, 2):
        workspace.write_lecture(str(seed), seed)
    workspace.run_untitled()
    search(workspace.output, "tide")
    embedded_texts.clear()

    workspace.rename_lecture("2", "3")
    workspace.rename_lecture("1", "2")
    workspace.run_untitled()
    search(workspace.output, "tide")
    workspace.run_untitled(workspace.archive.rename(workspace.root / "moved"))
    search(workspace.output, "tide")
    assert embedded_texts == ["tide", "tide"]
    assert list_hit_ids(workspace.output, f'"{make_sentences(1)[0]}"') == ["2"]
    assert list_hit_ids(workspace.output, f'"{make_sentences(2)[0]}"') == ["3"]


@pytest.mark.parametrize("corruption", ["zeros", "random"])
def test_an_index_with_any_corrupt_page_is_rebuilt(tmp_path, corruption):
    for seed in range(3):
        units = [Unit(index, index + 1, text) for index, text in enumerate(make_sentences(seed, 150))]
        commit_result(tmp_path, str(seed), units=units)
    expected = search(tmp_path, "tide moon")
    path = tmp_path / "_index" / database.INDEX_FILENAME
    intact_bytes = path.read_bytes()
    rng = random.Random(0)
    for offset in range(0, len(intact_bytes), PAGE_BYTES):
        # The second half of a page has its cells, and its header stays valid.
        start = offset if corruption == "zeros" else offset + PAGE_BYTES // 2
        size = offset + PAGE_BYTES - start
        replacement = bytes(size) if corruption == "zeros" else rng.randbytes(size)
        path.write_bytes(intact_bytes[:start] + replacement + intact_bytes[start + size :])
        assert search(tmp_path, "tide moon") == expected, offset


@pytest.mark.parametrize("pattern", ["chapters/{key}.parquet", "transcripts/{key}.parquet", "edits/{key}/*.json"])
def test_a_damaged_lecture_is_named_and_the_others_are_searched(tmp_path, pattern):
    report = commit_result(tmp_path, "a")
    commit_result(tmp_path, "b")
    open_store(tmp_path).edits.save(report, [ChapterMarker(0, "Edited")], False, 0)
    assert sorted(list_hit_ids(tmp_path, "stop")) == ["a", "b"]
    path = next(tmp_path.glob(pattern.format(key=hash_values("a"))))
    intact_bytes = path.read_bytes()

    path.write_bytes(intact_bytes[:20])
    with pytest.warns(UserWarning, match=f"^a: .*{path.name} is .*damaged"):
        assert "b" in list_hit_ids(tmp_path, "stop")

    path.write_bytes(intact_bytes)
    assert sorted(list_hit_ids(tmp_path, "stop", on_damage=lambda video_id, _: pytest.fail(video_id))) == ["a", "b"]


def test_a_full_disk_is_named(tmp_path):
    commit_result(tmp_path, units=[Unit(index, index + 1, text) for index, text in enumerate(make_sentences(0, 500))])
    with closing(SearchIndex(open_store(tmp_path))) as index:
        index.sync_lectures()
        index.database.fetch_rows("pragma max_page_count = 1")  # SQLite then reports a full disk instead of growing.
        with pytest.raises(DiskFullError, match="_index"):
            index.index_next_batch()
    assert list_hit_ids(tmp_path, "tide")


def test_the_list_has_failures_warnings_and_flags_and_follows_a_save_without_a_listing(tmp_path, monkeypatch):
    flags = {1: {"review_flags": ["uncertain_start"]}}
    report = commit_result(tmp_path, "a", ["One", None], [0, 50], chapter_fields=flags, warning="few subtitles")
    store = open_store(tmp_path)
    for video_id, is_ignored in (("a", False), ("b", False), ("c", True)):
        store.write_report(Report(video_id, FAILED, error="no audio", is_ignored=is_ignored))
    with closing(SearchIndex(store)) as index:
        index.sync_lectures()
        entry, failure = sorted(index.list_lectures(), key=lambda entry: entry["id"])
        assert failure == {"id": "b", "course": None, "error": "no audio", "state": "failed"}
        expected = {"error": "no audio", "warning": "few subtitles", "flags": ["uncertain_start"], "untitled_count": 1}
        assert entry.items() >= expected.items()

        store.edits.save(report, [ChapterMarker(0, "Edited")], True, 0)
        monkeypatch.delattr(OutputStore, "list_versions")
        index.sync_lecture("a")
        assert {entry["state"] for entry in index.list_lectures()} == {"approved", "failed"}


@pytest.mark.parametrize("is_writable", [True, False])
def test_after_a_job_the_first_search_reads_no_lecture(tmp_path, monkeypatch, is_writable):
    output = tmp_path / "output"
    commit_result(output, "a")
    update_output_index(open_store(output))
    monkeypatch.delattr(OutputStore, "read_table")
    # Permission bits do not apply to root.
    monkeypatch.setattr(database.os, "access", lambda path, mode: is_writable or mode == database.os.R_OK)
    assert list_hit_ids(output, "stop") == ["a"]
    assert (tmp_path / "cache").exists() != is_writable


def test_a_job_only_logs_an_index_that_it_cannot_write(tmp_path, caplog):
    commit_result(tmp_path)
    (tmp_path / "_index" / database.INDEX_FILENAME).mkdir(parents=True)
    update_output_index(open_store(tmp_path))
    assert "the search index was not updated" in caplog.text


def test_a_search_that_times_out_answers_from_the_indexed_lectures_and_the_next_continues(tmp_path, monkeypatch):
    for video_id in "abcde":
        commit_result(tmp_path, video_id)
    monkeypatch.setattr("causalchapter.search.index.BULK_BATCH_SIZE", 2)
    monkeypatch.setattr("causalchapter_jobs.commands.search.INDEXING_TIMEOUT_S", 0)
    for indexed_count in (2, 4):
        with pytest.warns(UserWarning, match=f"incomplete: .* lacks {5 - indexed_count} of"):
            hits = search(tmp_path, "stop", meaning=False)
        assert (len(hits), hits.is_complete) == (indexed_count, False)

    shutil.rmtree(tmp_path / "_index")
    updates = []
    hits = search(tmp_path, "stop", meaning=False, wait=True, progress=lambda *counts: updates.append(counts))
    assert (len(hits), hits.is_complete, updates) == (5, True, [(2, 5), (4, 5), (5, 5)])


def test_a_search_answers_by_words_until_most_chapters_are_embedded(tmp_path, monkeypatch, embedded_texts):
    monkeypatch.setattr("causalchapter_jobs.commands.search.MAX_EMBEDDED_CHAPTER_COUNT", 1)
    commit_result(tmp_path, "a", ["One", "Two"], [0, 50])
    hits = search(tmp_path, "stop")
    assert (len(hits), embedded_texts) == (1, [])
    assert hits.notices[0].startswith("2 chapters were searched by their words only")

    assert search(tmp_path, "stop", wait=True).notices == []
    commit_result(tmp_path, "b", ["Three", "Four"], [0, 50])
    assert search(tmp_path, "stop").notices == []
    assert [text.partition(".")[0] for text in embedded_texts] == ["One", "Two", "stop", "Three", "Four", "stop"]
