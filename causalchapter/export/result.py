"""What an export reports."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from causalchapter.errors import InputError


@dataclass(frozen=True)
class SiteSummary:
    #: The file to open.
    page: str
    #: It includes the lectures of earlier exports with another `course`.
    lecture_count: int
    withdrawn_count: int


@dataclass
class ExportResult:
    #: The file that holds each exported lecture, by video id. Filenames are relative to the destination.
    files: dict[str, str] = field(default_factory=dict)
    #: What the platform's rules forced, by video id.
    changes: dict[str, list[str]] = field(default_factory=dict)
    #: Why a lecture was not exported, by video id.
    failed: dict[str, str] = field(default_factory=dict)
    #: The problems of exported lectures, such as a failed latest run, by video id.
    warnings: dict[str, list[str]] = field(default_factory=dict)
    new_files: list[str] = field(default_factory=list)
    changed_files: list[str] = field(default_factory=list)
    removed_files: list[str] = field(default_factory=list)
    #: The number of files that were already up to date.
    unchanged_count: int = 0
    #: The files that the export no longer includes and did not remove, each with the reason.
    kept_files: dict[str, str] = field(default_factory=dict)
    #: Only for the format `site`.
    site: SiteSummary | None = None


@contextmanager
def record_error(errors: dict[str, str], name: str) -> Iterator[None]:
    """Stores the message of a file's or a lecture's error. A StoreError, such as a full disk, stops the export."""
    try:
        yield
    except (InputError, OSError) as error:
        errors[name] = str(error)
