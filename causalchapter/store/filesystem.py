"""The interface that local directories and S3 prefixes share. Names use forward slashes."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Protocol

from causalchapter.records.lecture_files import FileEntry

#: How long a file that `create` has claimed may stay empty before its writer counts as interrupted.
CREATE_TIMEOUT_S = 2.0
CREATE_POLL_INTERVAL_S = 0.01


class ReadableFileSystem(Protocol):
    #: The argument with which `open_filesystem` opens the same location on another machine.
    uri: str

    def list(self, directory: str = "", recursive: bool = True) -> Iterator[FileEntry]:
        """Omits hidden files. A missing directory is empty."""

    def read(self, name: str) -> bytes:
        """Raises FileNotFoundError if the file does not exist."""

    def read_range(self, name: str, offset: int, size: int) -> bytes:
        """Transfers only these bytes."""

    def open(self, name: str) -> IO[bytes]:
        """A seekable reader, for a large file."""

    def open_local(self, name: str) -> AbstractContextManager[Path | IO[bytes]]:
        """The file, or a copy of it on this machine's disk that lasts as long as the context."""


class FileSystem(ReadableFileSystem, Protocol):
    def write(self, name: str, data: bytes) -> None:
        """Atomic: a reader sees the old content or the new."""

    def write_atomically(self, name: str) -> AbstractContextManager[Path]:
        """Yields a local path to write to, which becomes the file if the context exits normally."""

    def create(self, name: str, data: bytes) -> bool:
        """Writes the file unless it exists. Of several concurrent calls, exactly one returns True.

        On a file system without hard links the file is empty for an instant; see `read_created_file`.
        """

    def delete(self, name: str) -> None:
        """A missing file is not an error."""

    def delete_directory(self, directory: str) -> None:
        """Recursive. A missing directory is not an error."""


def read_if_present(filesystem: ReadableFileSystem, name: str) -> bytes | None:
    try:
        return filesystem.read(name)
    except FileNotFoundError:
        return None


def read_created_file(filesystem: ReadableFileSystem, name: str) -> bytes | None:
    """Like `read_if_present`, but waits for a `create` in progress. An interrupted one leaves the file empty."""
    deadline = time.monotonic() + CREATE_TIMEOUT_S
    while (data := read_if_present(filesystem, name)) == b"" and time.monotonic() < deadline:
        time.sleep(CREATE_POLL_INTERVAL_S)
    return data
