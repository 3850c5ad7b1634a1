"""Writes and removes the files of one export in an order that survives an interruption, and records each outcome."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from causalchapter.export.destination import ExportDestination, FileOrigin
from causalchapter.export.result import ExportResult, record_error
from causalchapter.store.export_ledger import compute_checksum, compute_data_checksum
from causalchapter.store.local import LocalFileSystem
from causalchapter.store.parallel import map_in_threads

#: This many small files are held in memory, and share one save of the ledger.
FILE_BATCH_SIZE = 1000


@dataclass(frozen=True)
class ExportFile:
    name: str
    data: bytes
    origin: FileOrigin

    @cached_property
    def checksum(self) -> str:
        return compute_data_checksum(self.name, self.data)


class ExportWriter:
    def __init__(self, destination: ExportDestination, result: ExportResult) -> None:
        self.destination = destination
        #: The files that this export includes so far.
        self.current_names: set[str] = set()
        self._result = result

    def write_files(self, files: Sequence[ExportFile]) -> dict[str, str]:
        """Returns the error of each file that could not be written, by name."""
        destination = self.destination
        errors: dict[str, str] = {}
        old_checksums: dict[str, str | None] = {}

        def claim_file(file: ExportFile) -> None:
            with record_error(errors, file.name):
                old_checksum = destination.check_replaceable(file.name, file.origin, file.checksum)
                destination.claim_file(file.name, file.origin, old_checksum, file.checksum)
                old_checksums[file.name] = old_checksum

        def write_file(file: ExportFile) -> None:
            with record_error(errors, file.name):
                if file.checksum != old_checksums[file.name]:
                    destination.filesystem.write(file.name, file.data)
                    self._record_write(file.name, is_new=old_checksums[file.name] is None)

        unchanged_names = destination.find_unchanged_names({file.name: (file.checksum, file.origin) for file in files})
        map_in_threads(claim_file, [file for file in files if file.name not in unchanged_names])
        claimed_files = [file for file in files if file.name in old_checksums]
        if any(file.checksum != old_checksums[file.name] for file in claimed_files):
            destination.save_ledger()
        map_in_threads(write_file, claimed_files)
        destination.confirm_files({file.name: file.checksum for file in claimed_files if file.name not in errors})
        self.current_names.update(file.name for file in files if file.name not in errors)
        return errors

    def write_derived_file[T](
        self, name: str, origin: FileOrigin, input_hash: str, create_file: Callable[[Path], T]
    ) -> T | None:
        """For a file that is slow to create. Returns None, without calling `create_file`, if it is up to date.

        `input_hash` covers all that the file is made from. Its bytes cannot be compared instead: Matroska copies differ
        on every run, and a sampled checksum can miss a title.
        """
        destination = self.destination
        checksum = old_checksum = destination.check_replaceable(name, origin)
        outcome = None
        if not (old_checksum and destination.ledger[name].input_hash == input_hash):
            with destination.filesystem.write_atomically(name) as path:
                outcome = create_file(path)
                checksum = compute_checksum(LocalFileSystem(path.parent), path.name, path.stat().st_size)
                destination.claim_file(name, origin, old_checksum, checksum)
                destination.save_ledger()
            self._record_write(name, is_new=old_checksum is None)
        destination.claim_file(name, origin, checksum, input_hash=input_hash)
        self.current_names.add(name)
        return outcome

    def remove_files(self, names: Sequence[str]) -> None:
        def remove_file(name: str) -> None:
            with record_error(self._result.kept_files, name):
                if self.destination.remove_file(name, self.current_names):
                    self._result.removed_files.append(name)

        map_in_threads(remove_file, names)

    def finish_export(self) -> ExportResult:
        self.destination.save_ledger()
        result = self._result
        result.files = dict(sorted(result.files.items()))
        result.unchanged_count = len(self.current_names) - len(result.new_files) - len(result.changed_files)
        for names in (result.new_files, result.changed_files, result.removed_files):
            names.sort()
        return result

    def _record_write(self, name: str, is_new: bool) -> None:
        (self._result.new_files if is_new else self._result.changed_files).append(name)
