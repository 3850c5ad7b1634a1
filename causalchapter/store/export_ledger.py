"""The ledger in an export's destination: the files that exports wrote there, and the export that owns each one.

An export reads it to decide what it may replace or remove, and a scan reads it to ignore the product's own files.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from causalchapter.records.lecture_files import FileEntry
from causalchapter.store.filesystem import FileSystem, ReadableFileSystem, read_if_present
from causalchapter.store.identity import hash_file

LEDGER_NAME = ".exported.json"
#: It holds the exports' lease, and the copy from which a damaged ledger is restored.
EXPORT_STATE_DIRECTORY = ".exported"
BACKUP_NAME = f"{EXPORT_STATE_DIRECTORY}/ledger.json"
#: The first release hashed this much of each end of a file.
LEGACY_SAMPLE_BYTES = 4 << 20

#: For each text format, what follows the video id or the course in its filename.
TEXT_FORMAT_SUFFIXES = {
    "webvtt": ".chapters.vtt",
    "youtube": ".youtube.txt",
    "ffmetadata": ".ffmetadata",
    "podcast": ".podcast.chapters.json",
    "peertube": ".peertube.chapters.json",
    "kaltura": ".kaltura.chapters.xml",
    "panopto": ".panopto.chapters.xml",
    "opencast": ".opencast.chapters.xml",
    "json": ".chapters.json",
    "csv": ".chapters.csv",
    "captions": ".auto.vtt",
    "kaltura-bulk": ".kaltura-bulk.chapters.xml",
    "csv-bulk": ".bulk.chapters.csv",
    "markdown": ".contents.md",
    "html": ".contents.html",
}
SITE_RECORDING_SUFFIX = ".site.mp4"
#: A scan ignores these files if a ledger lists them. It takes no other exported file for a lecture's.
IGNORED_SUFFIXES = (*TEXT_FORMAT_SUFFIXES.values(), SITE_RECORDING_SUFFIX)
#: The checksum covers all of such a file, and samples of any other.
TEXT_SUFFIXES = (*TEXT_FORMAT_SUFFIXES.values(), ".html", ".css", ".js")


@dataclass(frozen=True)
class LedgerEntry:
    """The field names are stored."""

    #: As `compute_checksum` returns them. While the file is being replaced, both the old and the new one are here.
    checksums: tuple[str, ...]
    #: A hash of OUTPUT's location, because the ledger may be published. None in an entry of the first release.
    output_id: str | None = None
    format: str | None = None
    #: The `--course` of each export that includes the file, with "" for an export of all courses.
    courses: tuple[str, ...] = ()
    #: A hash of the video id, which may hold a path. "" for a file that several lectures share.
    lecture_key: str = ""
    content_keys: tuple[str, ...] = ()
    #: The file's version when an export last checked it. A scan does not read a file that still has it.
    version: str | None = None
    #: For a copy of a recording, a hash of what it was made from.
    input_hash: str | None = None


#: By filename, relative to the destination.
Ledger = dict[str, LedgerEntry]
ENTRY_ADAPTER = TypeAdapter(LedgerEntry)
LEDGER_ADAPTER = TypeAdapter(dict[str, LedgerEntry | str])


def read_ledger(filesystem: ReadableFileSystem) -> Ledger:
    """If the ledger is missing or damaged, combines its readable entries with those of the backup."""
    data = read_if_present(filesystem, LEDGER_NAME) or b""
    try:
        values = LEDGER_ADAPTER.validate_json(data)
    except ValidationError:
        values = _salvage_entries(data) | _salvage_entries(read_if_present(filesystem, BACKUP_NAME) or b"")
    return {
        name: LedgerEntry((value,)) if isinstance(value, str) else value
        for name, value in values.items()
        if is_relative_name(name)
    }


def write_ledger(filesystem: FileSystem, ledger: Ledger) -> None:
    data = LEDGER_ADAPTER.dump_json(dict(sorted(ledger.items())), exclude_none=True)
    for name in (BACKUP_NAME, LEDGER_NAME):
        filesystem.write(name, data)


def is_relative_name(name: str) -> bool:
    """Whether `name` stays below the directory that it is relative to."""
    return not any(part in ("", ".", "..") for part in name.split("/"))


def compute_checksum(filesystem: ReadableFileSystem, name: str, size: int) -> str:
    """It starts with the size, which reveals most changes without a read."""
    return f"{size}-{hash_file(filesystem, FileEntry(name, size, ''), is_text=name.endswith(TEXT_SUFFIXES))}"


def compute_data_checksum(name: str, data: bytes) -> str:
    """The checksum that the file `name` will have once `data` is written to it."""
    return compute_checksum(cast(ReadableFileSystem, _MemoryFile(data)), name, len(data))


def is_unmodified(
    filesystem: ReadableFileSystem, name: str, size: int, entry: LedgerEntry, checksum: str | None = None
) -> bool:
    """Whether the file is as an export wrote it. Pass its `checksum` if that is known."""
    if not any(expected.startswith(f"{size}-") for expected in entry.checksums):
        return False
    if entry.output_id is None:
        return _compute_legacy_checksum(filesystem, name) in entry.checksums
    return (checksum or compute_checksum(filesystem, name, size)) in entry.checksums


def _compute_legacy_checksum(filesystem: ReadableFileSystem, name: str) -> str:
    with filesystem.open(name) as file:
        head = file.read(LEGACY_SAMPLE_BYTES)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(len(head), size - LEGACY_SAMPLE_BYTES))
        return f"{size}-{hashlib.sha256(head + file.read()).hexdigest()[:24]}"


def _salvage_entries(data: bytes) -> dict[str, LedgerEntry | str]:
    """The valid entries of a ledger that may be truncated."""
    try:
        values: dict[str, Any] = dict(from_json(data, allow_partial=True))
    except (ValueError, TypeError):
        return {}
    entries: dict[str, LedgerEntry | str] = {}
    for name, value in values.items():
        with suppress(ValidationError):
            entries[name] = value if isinstance(value, str) else ENTRY_ADAPTER.validate_python(value)
    return entries


@dataclass(frozen=True)
class _MemoryFile:
    """The part of a file system that `hash_file` uses."""

    data: bytes

    def read(self, name: str) -> bytes:
        return self.data

    def read_range(self, name: str, offset: int, size: int) -> bytes:
        return self.data[offset : offset + size]
