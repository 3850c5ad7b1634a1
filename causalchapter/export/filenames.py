"""Derives the name of an exported file from a video id or a course that is not a valid filename."""

import re

from causalchapter.store.hashing import hash_values

#: The limit of one path component on common file systems.
MAX_FILENAME_BYTES = 255


def get_export_stem(video_id: str, manifest: str | None) -> str:
    """The default id of a file above its manifest's directory starts with "../", which is removed."""
    return re.sub(r"^(?:\.\./)+", "", video_id) if manifest else video_id


def get_course_stem(course: str, default_stem: str) -> str:
    """A manifest's course is free text. One that is not a relative path, or is `default_stem`, gets a hash."""
    if not course:
        return default_stem
    stem = "/".join(part for part in course.split("/") if part not in ("", ".", ".."))
    return stem if stem == course != default_stem else stem + format_hash_suffix(course)


def format_hash_suffix(text: str) -> str:
    return f"~{hash_values(text)[:8]}"


def shorten_filename(stem: str, suffix: str) -> str:
    """A component longer than MAX_FILENAME_BYTES is truncated, and a hash keeps it distinct."""
    *directories, basename = stem.split("/")
    return "/".join([*(_shorten_component(name, "") for name in directories), _shorten_component(basename, suffix)])


def _shorten_component(stem: str, suffix: str) -> str:
    if len((stem + suffix).encode()) <= MAX_FILENAME_BYTES:
        return stem + suffix
    ending = format_hash_suffix(stem) + suffix
    return stem.encode()[: MAX_FILENAME_BYTES - len(ending.encode())].decode(errors="ignore") + ending
