"""Finds the files in a listing that an export wrote and that nobody has modified since."""

from pathlib import PurePosixPath
from typing import TYPE_CHECKING, cast

from causalchapter.errors import InputError
from causalchapter.records.lecture_files import FileEntry
from causalchapter.store.export_ledger import (
    BACKUP_NAME,
    IGNORED_SUFFIXES,
    LEDGER_NAME,
    Ledger,
    is_unmodified,
    read_ledger,
)
from causalchapter.store.filesystem import ReadableFileSystem
from causalchapter.store.locations import open_filesystem
from causalchapter.store.parallel import map_in_threads

if TYPE_CHECKING:
    from causalchapter.store.s3 import S3FileSystem


def find_exported_names(filesystem: ReadableFileSystem, entries: list[FileEntry]) -> set[str]:
    """Omits `embed`'s copies. A file is read only if its version has changed and its size has not, as in a copy."""
    candidates = {entry.name: entry for entry in entries if entry.name.endswith(IGNORED_SUFFIXES)}
    if not candidates:
        return set()

    root = f"{filesystem.uri.rstrip('/')}/"
    exported_names = set()
    unverified = []
    for destination in _list_ancestors(filesystem.uri) + _list_inner_destinations(filesystem, list(candidates)):
        for exported_name, ledger_entry in _try_read_ledger(destination).items():
            uri = f"{destination.rstrip('/')}/{exported_name}"
            entry = candidates.get(uri.removeprefix(root))
            if entry and entry.version == ledger_entry.version:
                exported_names.add(entry.name)
            elif entry:
                unverified.append((entry, ledger_entry))

    def verify_file(index: int) -> bool:
        entry, ledger_entry = unverified[index]
        try:
            return is_unmodified(filesystem, entry.name, entry.size, ledger_entry)
        except (InputError, OSError):  # The read stage reports the cause, for this lecture alone.
            return False

    outcomes = map_in_threads(verify_file, range(len(unverified)))
    return exported_names | {
        entry.name for (entry, _), is_exported in zip(unverified, outcomes, strict=True) if is_exported
    }


def _list_ancestors(uri: str) -> list[str]:
    """INPUT may be one subdirectory of a destination."""
    scheme = "s3://" if uri.startswith("s3://") else ""
    parents = PurePosixPath(uri.removeprefix(scheme)).parents
    return [f"{scheme}{parent}" for parent in parents if str(parent) != "."]


def _list_inner_destinations(filesystem: ReadableFileSystem, names: list[str]) -> list[str]:
    """The directories in `filesystem`, including its root, that may have a ledger for one of `names`."""
    directories = {parent for name in names for parent in PurePosixPath(name).parents}
    if filesystem.uri.startswith("s3://"):
        # One listing that includes hidden objects replaces a request for each directory.
        object_names = {entry.name for entry in cast("S3FileSystem", filesystem)._list_objects("")}
        directories = {
            directory
            for directory in directories
            if any(str(directory / name) in object_names for name in (LEDGER_NAME, BACKUP_NAME))
        }
    return [f"{filesystem.uri}/{directory}" if directory.parts else filesystem.uri for directory in directories]


def _try_read_ledger(destination: str) -> Ledger:
    """The user may have no access to a directory above INPUT."""
    try:
        return read_ledger(open_filesystem(destination))
    except (InputError, OSError):
        return {}
