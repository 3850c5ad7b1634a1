"""Resolves paths and s3:// URIs to file systems."""

import os
from functools import cache
from pathlib import Path

from causalchapter.errors import InputError
from causalchapter.records.lecture_files import FileEntry
from causalchapter.store.filesystem import FileSystem, ReadableFileSystem
from causalchapter.store.local import LocalFileSystem

MAX_TEXT_BYTES = 32 << 20


def open_filesystem(uri: str | os.PathLike[str]) -> FileSystem:
    uri = os.fspath(uri)
    if uri.startswith("s3://"):
        return _open_s3(uri.rstrip("/"))
    if "://" in uri:
        raise InputError(f"{uri}: only paths and s3:// addresses are supported")
    return LocalFileSystem(Path(uri).expanduser().absolute())


def open_parent(uri: str) -> tuple[FileSystem, str]:
    """The directory that holds the file at `uri`, and the file's name in it."""
    parent, _, name = open_filesystem(uri).uri.rpartition("/")
    return open_filesystem(parent or "/"), name


@cache
def _open_s3(uri: str) -> FileSystem:
    from causalchapter.store.s3 import S3FileSystem  # Importing boto3 takes 0.3 s.

    return S3FileSystem(uri)


def read_text_file(filesystem: ReadableFileSystem, entry: FileEntry) -> bytes:
    if entry.size > MAX_TEXT_BYTES:
        raise InputError(f"larger than the limit of {MAX_TEXT_BYTES >> 20} MiB for captions and labels")
    filesystem, name = resolve_location(filesystem, entry.name)
    return filesystem.read(name)


def resolve_location(filesystem: ReadableFileSystem, name: str) -> tuple[ReadableFileSystem, str]:
    """A manifest may name a file outside `filesystem`, by an absolute path or a URI."""
    if name.startswith("s3://"):
        bucket, _, key = name.removeprefix("s3://").partition("/")
        return open_filesystem(f"s3://{bucket}"), key
    return (open_filesystem("/"), name[1:]) if name.startswith("/") else (filesystem, name)


def get_canonical_uri(filesystem: ReadableFileSystem, name: str) -> str:
    """Equal for all names of one file."""
    filesystem, name = resolve_location(filesystem, name)
    if isinstance(filesystem, LocalFileSystem):
        return os.path.realpath(filesystem.get_path(name))
    return f"{filesystem.uri}/{name}"
