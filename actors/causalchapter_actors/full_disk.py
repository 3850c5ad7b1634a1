"""Recognizes a full disk behind the exception that a library raised. It is never a lecture's failure."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir

from causalchapter.errors import DiskFullError, InputError

FULL_DISK_ERRNOS = (errno.ENOSPC, errno.EDQUOT)


def find_full_disk_error(error: BaseException) -> DiskFullError | None:
    """Searches the chain of causes: open_clip, for one, reports any failed download as FileNotFoundError."""
    chain = []
    cause: BaseException | None = error
    while cause is not None and cause not in chain:
        chain.append(cause)
        cause = cause.__cause__ or cause.__context__
    for cause in chain:
        if isinstance(cause, DiskFullError):
            return cause
        if isinstance(cause, OSError) and cause.errno in FULL_DISK_ERRNOS and isinstance(cause.filename, str | Path):
            return DiskFullError(Path(cause.filename).parent)
    if any(map(_mentions_full_disk, chain)):
        return DiskFullError(_find_fullest_directory())
    return None


@contextmanager
def convert_full_disk_errors() -> Iterator[None]:
    """For code that writes only to the model cache, to the temporary directory, and through a FileSystem."""
    try:
        yield
    except DiskFullError:
        raise
    except Exception as error:
        if full_disk_error := find_full_disk_error(error):
            raise full_disk_error from error
        raise


def _mentions_full_disk(error: BaseException) -> bool:
    """Native libraries give only the text. An InputError is excluded, because it may quote the user's files."""
    return not isinstance(error, InputError) and any(os.strerror(number) in str(error) for number in FULL_DISK_ERRNOS)


def _find_fullest_directory() -> str:
    """A failed `write` names no file, so free space decides between the directories that libraries write to."""
    from huggingface_hub.constants import HF_HUB_CACHE

    return min(HF_HUB_CACHE, os.environ.get("TMPDIR") or gettempdir(), key=_get_free_bytes)


def _get_free_bytes(directory: str) -> int:
    path = Path(directory).absolute()
    return shutil.disk_usage(next(parent for parent in (path, *path.parents) if parent.exists())).free
