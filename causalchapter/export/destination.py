"""The directory that an export writes to. Only unmodified files that an export wrote are replaced or removed.

The ledger records a file's next checksum before the file is written. An interrupted export therefore leaves no file
that the next one does not recognize.
"""

import os
import posixpath
import re
import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from causalchapter.errors import InputError, StoreError
from causalchapter.records.report import Report
from causalchapter.store.export_ledger import (
    EXPORT_STATE_DIRECTORY,
    Ledger,
    LedgerEntry,
    compute_checksum,
    is_relative_name,
    is_unmodified,
    read_ledger,
    write_ledger,
)
from causalchapter.store.filesystem import FileSystem, ReadableFileSystem
from causalchapter.store.hashing import hash_values
from causalchapter.store.identity import get_content_keys
from causalchapter.store.lease import Lease
from causalchapter.store.local import PARTIAL_SUFFIX, LocalFileSystem
from causalchapter.store.parallel import map_in_threads

PARTIAL_NAME_PATTERN = re.compile(rf"\.[0-9a-f]{{16}}{re.escape(PARTIAL_SUFFIX)}")


@dataclass(frozen=True)
class ExportOwner:
    """An export removes only files that an export with the same values wrote."""

    output_id: str
    format: str
    #: "" for all courses.
    course: str


@dataclass(frozen=True)
class FileOrigin:
    """The lectures that a file was made from. The fields are those of LedgerEntry."""

    lecture_key: str = ""
    content_keys: tuple[str, ...] = ()

    @classmethod
    def from_lecture(cls, report: Report) -> Self:
        return cls(hash_values(report.video_id), tuple(get_content_keys(report)))

    @classmethod
    def from_lectures(cls, reports: Iterable[Report]) -> Self:
        return cls(content_keys=tuple(get_content_keys(report)[0] for report in reports))


class ExportDestination:
    def __init__(
        self, filesystem: FileSystem, lease: Lease, owner: ExportOwner, is_source: Callable[[str], bool]
    ) -> None:
        """`is_source` tells whether a file in `filesystem` is one that the results were made from."""
        self.filesystem = filesystem
        self.ledger = read_ledger(filesystem)
        self._lease = lease
        self._owner = owner
        self._is_source = is_source
        self._ledger_lock = threading.Lock()

    def check_replaceable(self, name: str, origin: FileOrigin, new_checksum: str | None = None) -> str | None:
        """Returns the checksum of the existing file, or None. Raises InputError if it must not be replaced."""
        if not is_relative_name(name):
            raise InputError("this id is no path below the destination")
        size = read_size(self.filesystem, name)
        if size is None:
            return None
        if self._is_source(name):
            raise InputError(f"{name} is a source of these chapters; export to another directory")
        checksum = compute_checksum(self.filesystem, name, size)
        if checksum == new_checksum:
            return checksum
        entry = self.ledger.get(name)
        if not (entry and is_unmodified(self.filesystem, name, size, entry, checksum)):
            raise InputError(f"{name} already exists, and is not as an export left it; delete it to export it again")
        is_other_output = entry.output_id not in (None, self._owner.output_id)
        if is_other_output and entry.content_keys and set(entry.content_keys).isdisjoint(origin.content_keys):
            raise InputError(f"{name} belongs to a lecture of another output; delete it, or use another directory")
        return checksum

    def claim_file(self, name: str, origin: FileOrigin, *checksums: str | None, input_hash: str | None = None) -> None:
        """Records in memory that this export owns `name`, and that the file may have any of `checksums`."""
        courses = {self._owner.course}
        if (entry := self.ledger.get(name)) and self._has_same_output_and_format(entry):
            courses.update(entry.courses)
        with self._ledger_lock:
            self.ledger[name] = LedgerEntry(
                checksums=tuple(dict.fromkeys(filter(None, checksums))),
                output_id=self._owner.output_id,
                format=self._owner.format,
                courses=tuple(sorted(courses)),
                lecture_key=origin.lecture_key,
                content_keys=origin.content_keys,
                input_hash=input_hash,
            )

    def confirm_files(self, checksums: dict[str, str]) -> None:
        """Records in memory the final checksum and the version of files that have just been written or checked."""
        versions = self._list_versions(checksums)
        for name, checksum in checksums.items():
            self.ledger[name] = replace(self.ledger[name], checksums=(checksum,), version=versions.get(name))

    def find_unchanged_names(self, files: dict[str, tuple[str, FileOrigin]]) -> set[str]:
        """The `files` that this export already owns with that checksum and origin, judging by their versions alone."""
        entries = {
            name: entry
            for name, (checksum, origin) in files.items()
            if (entry := self.ledger.get(name))
            and entry.checksums == (checksum,)
            and FileOrigin(entry.lecture_key, entry.content_keys) == origin
            and self._is_owned(entry)
        }
        versions = self._list_versions(entries)
        return {name for name, entry in entries.items() if entry.version and entry.version == versions.get(name)}

    def save_ledger(self) -> None:
        if self._lease.is_lost:
            raise StoreError(f"another export has taken over {self.filesystem.uri}, so this one stops")
        with self._ledger_lock:
            write_ledger(self.filesystem, self.ledger)

    def list_owned_files(self) -> Ledger:
        return {name: entry for name, entry in self.ledger.items() if self._is_owned(entry)}

    def adopt_files(self) -> None:
        """Makes this export the owner of every file in its format, whichever OUTPUT it came from."""
        for name, entry in self.ledger.items():
            if entry.format == self._owner.format:
                self.ledger[name] = replace(entry, output_id=self._owner.output_id)

    def release_file(self, name: str) -> None:
        """Leaves the file to the exports of other courses that include it."""
        entry = self.ledger[name]
        courses = tuple(course for course in entry.courses if course != self._owner.course)
        with self._ledger_lock:
            self.ledger[name] = replace(entry, courses=courses)

    def remove_file(self, name: str, current_names: Collection[str]) -> bool:
        """Returns False if there is no file to remove. Raises InputError if it must be kept."""
        entry = self.ledger[name]
        size = read_size(self.filesystem, name)
        if size is None or self._is_case_variant(name, current_names):
            self._forget_file(name)
            return False
        if self._is_source(name):
            self._forget_file(name)
            raise InputError("it is a source of chapters")
        if not is_unmodified(self.filesystem, name, size, entry):
            self._forget_file(name)
            raise InputError("it has been modified since it was exported")
        self.filesystem.delete(name)
        self._forget_file(name)
        return True

    def delete_partial_files(self, directories: Iterable[str]) -> None:
        """Deletes what a killed export left in `directories`, or beside the ledger's files. S3 keeps none."""
        if not isinstance(self.filesystem, LocalFileSystem):
            return
        candidates = {EXPORT_STATE_DIRECTORY, *directories, *map(posixpath.dirname, self.ledger)}
        for directory in ("", *filter(is_relative_name, candidates)):
            for path in self.filesystem.get_path(directory).glob(f".*{PARTIAL_SUFFIX}"):
                if PARTIAL_NAME_PATTERN.fullmatch(path.name):
                    with suppress(OSError):
                        path.unlink()

    def _list_versions(self, names: Collection[str]) -> dict[str, str]:
        directories = {posixpath.dirname(name) for name in names}
        listings = map_in_threads(lambda directory: list(self.filesystem.list(directory, recursive=False)), directories)
        return {entry.name: entry.version for listing in listings for entry in listing}

    def _is_owned(self, entry: LedgerEntry) -> bool:
        return self._has_same_output_and_format(entry) and self._owner.course in entry.courses

    def _forget_file(self, name: str) -> None:
        with self._ledger_lock:
            del self.ledger[name]

    def _has_same_output_and_format(self, entry: LedgerEntry) -> bool:
        return entry.output_id == self._owner.output_id and entry.format == self._owner.format

    def _is_case_variant(self, name: str, current_names: Collection[str]) -> bool:
        """On a case-insensitive disk, a lecture that was renamed from `A` to `a` keeps its file."""
        if not isinstance(self.filesystem, LocalFileSystem):
            return False
        get_path = self.filesystem.get_path
        if not get_path(name.swapcase()).exists():
            return False
        return any(
            other.lower() == name.lower() and get_path(other).samefile(get_path(name)) for other in current_names
        )


def read_size(filesystem: ReadableFileSystem, name: str) -> int | None:
    """None if the file does not exist."""
    try:
        with filesystem.open(name) as file:
            return file.seek(0, os.SEEK_END)
    except FileNotFoundError:
        return None
