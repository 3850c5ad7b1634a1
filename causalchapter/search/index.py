"""Keeps the SQLite index of an OUTPUT's lectures and words up to date, for search and for the review list."""

import json
import logging
import math
import secrets
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from causalchapter.errors import DiskFullError, InputError, StoreError
from causalchapter.search.database import (
    IndexDatabase,
    IndexResetError,
    delete_obsolete_files,
    get_index_path,
    get_output_index_path,
    get_user_index_path,
    retry_after_reset,
)
from causalchapter.search.documents import ChapterRow, LectureDocument, ListEntry, read_document
from causalchapter.search.inflection import delete_unused_word_forms
from causalchapter.search.names import tokenize_name
from causalchapter.store.hashing import hash_values
from causalchapter.store.output import OutputStore
from causalchapter.store.parallel import map_in_threads

#: In lectures. A search in the same process may have to wait until this many have been written.
BACKGROUND_BATCH_SIZE = 16
BULK_BATCH_SIZE = 128

#: Takes the number of finished lectures or chapters, and the total.
IndexProgressCallback = Callable[[int, int], None]


class Change(NamedTuple):
    """A lecture to read again. A version is None where the lecture does not exist."""

    key: str
    indexed_version: str | None
    version: str | None


class SearchIndex:
    def __init__(self, store: OutputStore, falls_back_to_memory: bool = False, path: Path | None = None) -> None:
        self.store = store
        path = path or get_index_path(store.filesystem)
        self.database = IndexDatabase(path, falls_back_to_memory, get_output_index_path(store.filesystem))

    def close(self) -> None:
        self.database.close()

    def list_lectures(self) -> list[ListEntry]:
        """In any order, including failed and damaged ones."""
        return self.database.fetch_json("select json_group_array(json(entry)) from lectures where entry is not null")

    def list_damage(self) -> dict[str, str]:
        """By video id. A damaged transcript is detected when its words are indexed."""
        query = "select video_id, json_extract(entry, '$.damage') as damage from lectures where damage is not null"
        return dict(sorted(self.database.fetch_rows(query)))

    def has_unindexed_lectures(self) -> bool:
        return bool(self._list_pending_lectures(1))

    def sync_lectures(self) -> None:
        """Updates the entries of the lectures whose files have changed. Their words are left to `index_next_batch`."""
        for changes in batched(self._list_changes(), BULK_BATCH_SIZE):
            self._apply_changes(changes, include_text=False)

    def sync_lecture(self, video_id: str) -> None:
        """As `sync_lectures` for one lecture, without a listing. No file has the version that it gets."""
        key = hash_values(video_id)
        while True:
            indexed_version = self.database.fetch_value("select max(version) from lectures where key = ?", key)
            if self._apply_changes([Change(key, indexed_version, secrets.token_hex())], include_text=False):
                return

    def index_next_batch(self) -> int:
        """Indexes the words of some new or changed lectures, and returns their number."""
        changes = self._list_pending_lectures(BACKGROUND_BATCH_SIZE)
        if changes:
            self._apply_changes(changes, include_text=True)
        return len(changes)

    def update_words(self, progress: IndexProgressCallback | None = None, timeout_s: float = math.inf) -> int:
        """Updates entries and words in one pass. Returns the number of lectures that are left after `timeout_s`."""
        deadline = time.monotonic() + timeout_s
        changes = {change.key: change for change in self._list_pending_lectures() + self._list_changes()}
        deletions_first = sorted(changes.values(), key=lambda change: change.version is not None)
        finished_count = 0
        for batch in batched(deletions_first, BULK_BATCH_SIZE):
            self._apply_changes(batch, include_text=True)
            finished_count += len(batch)
            if progress:
                progress(finished_count, len(changes))
            if finished_count < len(changes) and time.monotonic() > deadline:
                return len(changes) - finished_count
        while time.monotonic() < deadline and self.index_next_batch():  # Those that another process has synced.
            pass
        if pending_count := len(self._list_pending_lectures()):
            return pending_count
        self.erase_deleted_text()
        return 0

    def erase_deleted_text(self) -> None:
        """Deleted text stays in free pages and in old full-text segments until they are rewritten."""
        if not self.database.fetch_value("pragma user_version"):
            return
        while self.index_next_batch():  # A renamed lecture takes over its vectors when its words are indexed.
            pass
        with self.database.open_transaction() as connection:
            connection.execute("delete from vectors where id not in (select vector_id from chapters where vector_id)")
            delete_unused_word_forms(connection)
            for table in ("words", "names"):
                connection.execute(f"insert into {table} ({table}) values ('optimize')")
            connection.commit()
            connection.execute("vacuum")
            connection.execute("pragma user_version = 0")

    def _list_pending_lectures(self, limit: int = -1) -> list[Change]:
        query = "select key, version, version from lectures where not has_words limit ?"
        return [Change(*row) for row in self.database.fetch_rows(query, limit)]

    def _list_changes(self) -> list[Change]:
        """Compares the index with one listing of each dataset, and reads no file."""
        indexed_versions = self.database.fetch_json("select json_group_object(key, version) from lectures")
        chapters, videos, transcripts, slides = map(
            self.store.list_versions, ("chapters", "videos", "transcripts", "slides")
        )
        edits = self.store.edits.list_versions()
        versions = {
            key: f"{chapters.get(key)} {videos.get(key)} {transcripts.get(key)} {slides.get(key)} {edits.get(key)}"
            for key in chapters | videos
        }
        return [
            Change(key, indexed_versions.get(key), versions.get(key))
            for key in indexed_versions | versions
            if indexed_versions.get(key) != versions.get(key)
        ]

    def _apply_changes(self, changes: Sequence[Change], include_text: bool) -> int:
        """Returns the number of written lectures. One that another writer has updated meanwhile is skipped."""
        documents = map_in_threads(
            lambda change: read_document(self.store, change.key, include_text) if change.version else None, changes
        )
        with self.database.open_transaction() as connection:
            connection.execute("begin immediate")
            return sum(
                _write_lecture(connection, change, document, include_text)
                for change, document in zip(changes, documents, strict=True)
            )


def update_output_index(store: OutputStore, progress: IndexProgressCallback | None = None) -> None:
    """Indexes the words of a local OUTPUT at the end of a job. If that fails, the next search does it."""
    path = get_index_path(store.filesystem)
    if path != get_output_index_path(store.filesystem):
        return
    with closing(SearchIndex(store, path=path)) as index:
        try:
            retry_after_reset(lambda: index.update_words(progress))
        except (StoreError, InputError, OSError) as error:
            logging.warning("the search index was not updated: %s", error)


def erase_deleted_lectures(store: OutputStore) -> None:
    """Erases them from each existing index of `store` that this user can write. It creates no index."""
    for path in {get_index_path(store.filesystem), get_user_index_path(store.filesystem)}:
        delete_obsolete_files(path.parent)
        if path.exists():
            with closing(SearchIndex(store, path=path)) as index:
                try:
                    index.update_words()
                except (IndexResetError, DiskFullError):
                    index.database.delete()


def _write_lecture(
    connection: sqlite3.Connection, change: Change, document: LectureDocument | None, has_words: bool
) -> bool:
    """A lecture that has files but no `document` keeps a row without an entry, so that it is not read again."""
    query = "select id, version, json_extract(entry, '$.content_id'), entry ->> 'chapters' from lectures where key = ?"
    old_row = connection.execute(query, [change.key]).fetchone()
    lecture_id, indexed_version, old_content_id, had_chapters = old_row or (None, None, None, None)
    if indexed_version != change.indexed_version:
        return False
    entry = document.entry if document else {}
    has_chapters = "chapters" in entry
    is_replaced = had_chapters and not (has_chapters and old_content_id in (None, entry["content_id"]))
    if is_replaced or change.version is None:
        _delete_chapters(connection, change.key)
        connection.execute("pragma user_version = 1")  # The flag that `erase_deleted_text` reads.
    if had_chapters and not has_chapters:
        connection.execute("delete from names where rowid = ?", [lecture_id])
    if change.version is None:
        connection.execute("delete from lectures where id = ?", [lecture_id])
        return True

    values = (lecture_id, change.key, change.version, entry.get("id"), entry.get("course"))
    lecture_id = connection.execute(
        "replace into lectures values (?, ?, ?, ?, ?, ?, ?, ?)",
        (*values, document and document.language, has_words or not has_chapters, document and json.dumps(entry)),
    ).lastrowid
    if has_chapters and not had_chapters:
        insert = "insert into names (rowid, directory, basename) values (?, ?, ?)"
        connection.execute(insert, (lecture_id, *tokenize_name(entry["id"])))
    if document and has_words:
        _replace_chapters(connection, change.key, document.chapter_rows)
        connection.executemany("insert or ignore into word_forms values (?, ?, ?)", document.word_forms)
    return True


def _replace_chapters(connection: sqlite3.Connection, key: str, rows: list[ChapterRow]) -> None:
    query = """
        select start_s, starts, title, said, shown from chapters join words on words.rowid = id
        where key = ? order by id
    """
    if connection.execute(query, [key]).fetchall() == rows:
        return
    _delete_chapters(connection, key)
    for index, row in enumerate(rows):
        chapter_id = connection.execute(
            "insert into chapters values (null, ?1, ?2, (select id from vectors where text_hash = ?3), ?3, ?4, ?5)",
            (key, index, row.text_hash, row.start_s, row.starts),
        ).lastrowid
        values = (chapter_id, row.title, row.said, row.shown)
        connection.execute("insert into words (rowid, title, said, shown) values (?, ?, ?, ?)", values)


def _delete_chapters(connection: sqlite3.Connection, key: str) -> None:
    chapter_ids = connection.execute("select id from chapters where key = ?", [key]).fetchall()
    for table in ("words", "chapters"):
        connection.executemany(f"delete from {table} where rowid = ?", chapter_ids)
