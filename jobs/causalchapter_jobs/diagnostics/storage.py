"""Checks that a store does what a job needs of it."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory

from causalchapter.errors import InputError, StoreError
from causalchapter.store.filesystem import FileSystem
from causalchapter.store.local import LocalFileSystem
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter_jobs.cluster.runtime import Location
from causalchapter_jobs.run_recorder import is_output_or_empty

PROBE_NAME = "probe"
#: The subdirectory of the scratch directory that serves as an OUTPUT.
SCRATCH_OUTPUT = "output"


@contextmanager
def open_scratch_directory(output: Location | None) -> Iterator[FileSystem]:
    """A temporary directory, hidden inside `output` if there is one. SCRATCH_OUTPUT in it has `output`'s settings."""
    if output is None:
        with TemporaryDirectory(prefix="causalchapter-") as directory:
            yield open_filesystem(directory)
        return
    store = OutputStore.open_for_job(open_filesystem(output), "chapter")
    if not is_output_or_empty(store):
        raise InputError(f"{store.filesystem.uri} holds other files; name an OUTPUT, or a new directory")
    name = f".doctor-{secrets.token_hex(4)}"
    scratch_uri = f"{store.filesystem.uri}/{name}"
    try:
        if store.header:
            OutputStore(open_filesystem(f"{scratch_uri}/{SCRATCH_OUTPUT}")).write_header(store.header)
        yield open_filesystem(scratch_uri)
    finally:
        with suppress(InputError, StoreError, OSError):  # `probe_store` reports a store that fails.
            store.filesystem.delete_directory(name)


def probe_store(filesystem: FileSystem) -> str:
    """Returns a description of the store. Raises InputError, StoreError or OSError if a job could not use it."""
    filesystem.create(PROBE_NAME, b"first")
    if filesystem.create(PROBE_NAME, b"second") or filesystem.read(PROBE_NAME) != b"first":
        raise InputError("the store ignores conditional PUT, which leases and edits need; use S3, MinIO or a directory")
    filesystem.delete(PROBE_NAME)
    description = "can be written, read and locked"
    if isinstance(filesystem, LocalFileSystem):
        description += f", and has {shutil.disk_usage(filesystem.root).free / 1e9:,.1f} GB free"
    return description
