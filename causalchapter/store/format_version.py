"""The version of the stored formats. Model code imports this module, so it must not need pyarrow."""

from causalchapter.errors import InputError

#: Of OUTPUT, edits and model directories. It increases only when an earlier release could not read them.
FORMAT_VERSION = 1


def check_format_version(format_version: int, location: str) -> None:
    if format_version > FORMAT_VERSION:
        raise InputError(f"{location} was written by a newer CausalChapter; upgrade to open it")
