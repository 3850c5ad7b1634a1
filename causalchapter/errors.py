"""The errors that users are meant to see. Their messages need no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

MAX_LISTED_ERRORS = 20


class InputError(ValueError):
    """A file, a setting or a model that the user gave cannot be used."""


class DamagedFileError(InputError):
    """A file in OUTPUT cannot be parsed. It affects one lecture."""


class StoreError(Exception):
    """The storage failed. No input is at fault, so the command stops and no lecture is marked as failed."""


class StoreUnavailableError(StoreError):
    """The store did not respond. A retry may succeed."""


class ServerError(StoreError):
    """The LLM server is down, or has stopped accepting requests."""


class DiskFullError(StoreError):
    def __init__(self, location: object) -> None:
        super().__init__(str(location))

    def __str__(self) -> str:
        return f"the disk that holds {self.args[0]} is full; free some space, and run the same command again"


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Puts `prefix`, usually a filename, before the message of any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from error


def describe_error(error: BaseException) -> str:
    """The message for a result row or the terminal. An unexpected error keeps its type's name."""
    return str(error) if isinstance(error, InputError | StoreError) else f"{type(error).__name__}: {error}"


def raise_if_errors(messages: list[str]) -> None:
    """Reports all `messages` in one InputError, so that the user can fix them in one pass."""
    if not messages:
        return
    lines = messages[:MAX_LISTED_ERRORS]
    if len(messages) > len(lines):
        lines.append(f"and {len(messages) - len(lines)} more")
    raise InputError("\n".join(lines))
