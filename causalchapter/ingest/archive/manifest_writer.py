"""Writes the lectures of a scan as a manifest."""

import json
import posixpath
import unicodedata
from collections.abc import Iterable

import pyarrow as pa

from causalchapter.errors import InputError
from causalchapter.ingest.archive import filenames
from causalchapter.ingest.archive.manifest import AMBIGUOUS_NUMBER_PATTERN, COLUMNS, Row
from causalchapter.records.lecture_files import FileEntry, LectureFiles
from causalchapter.store.arrow_codec import to_parquet
from causalchapter.store.filesystem import ReadableFileSystem
from causalchapter.store.locations import open_parent, resolve_location
from causalchapter.store.schemas import GRANULARITY_KEYS
from causalchapter.text.parsers import to_csv


def write_manifest(uri: str, source: ReadableFileSystem, lectures: list[LectureFiles]) -> None:
    """Writes absolute paths, so that the manifest is valid in any directory."""
    rows = [_build_row(source, lecture) for lecture in lectures]
    directory, name = open_parent(uri)
    match filenames.get_suffix(name):
        case ".parquet":
            data = to_parquet(pa.Table.from_pylist(rows))
        case ".jsonl":
            data = "".join(json.dumps(row) + "\n" for row in rows).encode()
        case ".csv":
            data = to_csv(list(COLUMNS), map(_format_csv_row, rows)).encode()
        case _:
            raise InputError(f"{uri}: a manifest is written as .csv, .jsonl or .parquet")
    if not directory.create(name, data):
        raise InputError(f"{uri} already exists, and a manifest is never overwritten; name a new file")


def _build_row(source: ReadableFileSystem, lecture: LectureFiles) -> Row:
    return {
        "video_id": lecture.video_id,
        "media": _format_paths(source, [lecture.media]),
        "slides": _format_paths(source, [lecture.slides]),
        "sound": _format_paths(source, [lecture.sound]),
        "slides_offset_s": lecture.slides_offset_s,
        "captions": _format_paths(source, lecture.subtitle_entries),
        "chapters": lecture.manifest_chapters or _format_paths(source, lecture.labels),
        "course": lecture.course,
        "language": lecture.language,
        "platform_id": lecture.platform_id,
        **{column: lecture.granularity.get(column) for column in GRANULARITY_KEYS},
    }


def _format_paths(source: ReadableFileSystem, entries: Iterable[FileEntry | None]) -> str | None:
    """Returns one absolute path or URI per line, or None for an empty cell.

    Paths that decoding the manifest would alter, such as those with a line break, are written as a JSON list.
    """
    locations = (resolve_location(source, entry.name) for entry in entries if entry)
    paths = [posixpath.join(filesystem.uri, name) for filesystem, name in locations]
    text = "\n".join(paths)
    return (text or None) if unicodedata.normalize("NFC", text).splitlines() == paths else json.dumps(paths)


def _format_csv_row(row: Row) -> Row:
    # The CSV writer quotes a cell for "\n", but not for the other characters at which the reader splits lines.
    row = {column: "\n".join(cell.splitlines()) if isinstance(cell, str) else cell for column, cell in row.items()}
    if AMBIGUOUS_NUMBER_PATTERN.fullmatch(str(row["min_length"])):
        row["min_length"] = f"{row['min_length']:.4f}"  # The point in "45.1250" cannot mark thousands.
    return row
