"""The index's SQLite file. It holds only derived data, so a corrupt one is replaced with an empty one."""

import json
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from causalchapter.errors import DiskFullError, StoreError
from causalchapter.search.query import TOKENIZER
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.hashing import hash_values
from causalchapter.store.local import LocalFileSystem, detect_full_disk

#: A change of the schema needs a new filename, and makes every user embed every chapter again.
INDEX_FILENAME = "index-2.sqlite"
OBSOLETE_FILE_PATTERN = "index-1.*"
#: `entry` is a lecture's row in the review list, as JSON. A lecture has the same id in `lectures` and `names`, and a
#: chapter in `chapters` and `words`; see `ChapterRow` for their columns. A vector belongs to a text and not to a
#: chapter, so it outlasts a rename. `word_forms` has the words of the lectures that are not in English.
SCHEMA = f"""
    create table if not exists lectures (
        id integer primary key, key text unique, version text, video_id text, course text, language text, has_words,
        entry text
    );
    create index if not exists pending_lectures on lectures (id) where not has_words;
    create index if not exists lectures_by_language on lectures (language);
    create index if not exists lectures_by_course on lectures (course, key);
    create virtual table if not exists names using fts5 (directory, basename, tokenize = "{TOKENIZER}");
    create table if not exists chapters (
        id integer primary key autoincrement, key text, chapter, vector_id integer, text_hash text, start_s, starts text
    );
    create index if not exists chapters_by_key on chapters (key);
    create index if not exists chapters_by_vector on chapters (vector_id);
    create virtual table if not exists words using fts5 (title, said, shown, tokenize = "{TOKENIZER}");
    create table if not exists word_forms (language, stem, word, primary key (language, stem, word)) without rowid;
    create table if not exists vectors (id integer primary key autoincrement, text_hash text unique, vector blob);
"""
INTEGRITY_QUERY = """
    select integrity_check from pragma_integrity_check where integrity_check != 'ok'
    union all select key from lectures where not json_valid(entry)
    union all select key from chapters where not json_valid(starts)
"""
LOCK_TIMEOUT_S = 60
MAX_ATTEMPT_COUNT = 3
#: These errors come from the environment. Any other one means that the file's content is invalid.
ENVIRONMENT_ERROR_CODES = (
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_NOMEM, sqlite3.SQLITE_IOERR),
    *(sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY),
)


class IndexResetError(StoreError):
    """The database has been replaced. The operation can be repeated, from the synchronization on."""


def retry_after_reset[T](operation: Callable[[], T]) -> T:
    for _ in range(MAX_ATTEMPT_COUNT - 1):
        with suppress(IndexResetError):
            return operation()
    return operation()


class IndexDatabase:
    def __init__(self, path: Path, falls_back_to_memory: bool = False, seed_path: Path | None = None) -> None:
        """With `falls_back_to_memory`, a full disk moves the database to memory instead of raising DiskFullError.

        A new database starts as a copy of the one at `seed_path`, if that is intact.
        """
        self.path = path
        self._seed_path = seed_path
        #: It increases with each reset, after which the ids of chapters are reused.
        self.generation = 0
        self._falls_back_to_memory = falls_back_to_memory
        self._is_in_memory = False
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def open_transaction(self) -> Iterator[sqlite3.Connection]:
        with self._use_connection() as connection:
            with connection:
                yield connection
            self._write_stamp()

    def fetch_rows(self, query: str, *values: Any) -> list[Any]:
        with self._use_connection() as connection:
            return connection.execute(query, values).fetchall()

    def fetch_value(self, query: str, *values: Any) -> Any:
        return self.fetch_rows(query, *values)[0][0]

    def fetch_json(self, query: str, *values: Any) -> Any:
        """For many rows, aggregated as JSON. `fetch_rows` has to acquire the GIL again for each row."""
        return json.loads(self.fetch_value(query, *values))

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def delete(self) -> None:
        """The next query creates an empty database."""
        with self._lock:
            self.close()
            self.generation += 1
            for path in (self.path, self.path.with_name(f"{self.path.name}-journal"), _get_stamp_path(self.path)):
                path.unlink(missing_ok=True)

    @contextmanager
    def _use_connection(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                with self._convert_errors():
                    yield self._connection or self._connect()
            except DiskFullError as error:
                if not self._falls_back_to_memory:
                    raise
                self._move_to_memory()
                raise IndexResetError(str(error)) from error

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        try:
            with detect_full_disk(self.path):
                yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            extended_code = getattr(error, "sqlite_errorcode", 0)
            primary_code = extended_code & 0xFF
            if primary_code == sqlite3.SQLITE_FULL:
                raise DiskFullError(self.path) from error
            if extended_code == sqlite3.SQLITE_READONLY_DBMOVED:  # Another process has deleted or replaced the file.
                self.close()
                self.generation += 1
            elif primary_code in ENVIRONMENT_ERROR_CODES:
                raise StoreError(f"{self.path}: {error}") from error
            else:
                self.delete()
            raise IndexResetError(f"{self.path}: {error}") from error

    def _connect(self) -> sqlite3.Connection:
        if not self._is_in_memory:
            # The per-user cache is private. Below OUTPUT, the index is as accessible as the results.
            self.path.parent.mkdir(0o777 if self.path.parent.name == "_index" else 0o700, parents=True, exist_ok=True)
            delete_obsolete_files(self.path.parent)
        location = ":memory:" if self._is_in_memory else self.path
        self._connection = sqlite3.connect(location, timeout=LOCK_TIMEOUT_S, check_same_thread=False)
        try:
            is_copy = self._copy_seed(self._connection)
            self._connection.executescript(SCHEMA)  # It waits for a writer, whose stamp is invalid until its commit.
            needs_check = not (is_copy or _has_valid_stamp(self.path))
            if needs_check and self._connection.execute(INTEGRITY_QUERY).fetchone():
                raise sqlite3.DatabaseError("the integrity check failed")
        except BaseException:
            self.close()
            raise
        self._write_stamp()
        return self._connection

    def _move_to_memory(self) -> None:
        file_connection = self._connection
        self._is_in_memory = True
        memory_connection = self._connect()
        if file_connection:
            file_connection.backup(memory_connection)
            file_connection.close()

    def _copy_seed(self, connection: sqlite3.Connection) -> bool:
        """Returns whether the database is now a copy of the seed."""
        seed_path, self._seed_path = self._seed_path, None
        if not (seed_path and os.access(seed_path, os.R_OK) and _has_valid_stamp(seed_path)):
            return False
        if connection.execute("select 1 from sqlite_schema").fetchone():
            return False
        with closing(sqlite3.connect(f"{seed_path.absolute().as_uri()}?mode=ro", uri=True)) as seed_connection:
            seed_connection.backup(connection)
        return True

    def _write_stamp(self) -> None:
        if not self._is_in_memory and not _has_valid_stamp(self.path):
            with suppress(OSError):
                _get_stamp_path(self.path).write_text(_compute_stamp(self.path))


def _get_stamp_path(path: Path) -> Path:
    return path.with_suffix(".stamp")


def _compute_stamp(path: Path) -> str:
    stat = path.stat()
    return f"{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ino}"


def _has_valid_stamp(path: Path) -> bool:
    """Whether IndexDatabase was the last to write the file. Corrupt text raises no error, and a check is slow."""
    try:
        return _get_stamp_path(path).read_bytes() == _compute_stamp(path).encode()
    except OSError:
        return False


def delete_obsolete_files(directory: Path) -> None:
    """An earlier release's index would keep the text of pruned lectures."""
    for path in directory.glob(OBSOLETE_FILE_PATTERN):
        path.unlink(missing_ok=True)


def get_index_path(filesystem: FileSystem) -> Path:
    """SQLite needs a writable file. For an OUTPUT that is on S3 or read-only, it is in the per-user cache."""
    path = get_output_index_path(filesystem)
    if path and all(os.access(part, os.W_OK) for part in (path.parent.parent, path.parent, path) if part.exists()):
        return path
    return get_user_index_path(filesystem)


def get_output_index_path(filesystem: FileSystem) -> Path | None:
    return filesystem.root / "_index" / INDEX_FILENAME if isinstance(filesystem, LocalFileSystem) else None


def get_user_index_path(filesystem: FileSystem) -> Path:
    output_key = hash_values(filesystem.uri, os.environ.get("AWS_ENDPOINT_URL"))
    return user_cache_path("causalchapter") / output_key / INDEX_FILENAME
