"""Reads a manifest: a CSV, JSON lines or Parquet table of lectures, for archives with uninformative filenames."""

import math
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from itertools import chain
from typing import TYPE_CHECKING, Any, cast

import langcodes
import pyarrow as pa
from pydantic import TypeAdapter

from causalchapter.errors import InputError, prefix_errors, raise_if_errors
from causalchapter.ingest.archive import filenames
from causalchapter.records.lecture_files import FileEntry, LectureFiles, SubtitleFile
from causalchapter.settings import SegmentationConfig
from causalchapter.store.arrow_codec import from_parquet
from causalchapter.store.filesystem import ReadableFileSystem
from causalchapter.store.local import LocalFileSystem
from causalchapter.store.locations import read_text_file, resolve_location
from causalchapter.store.parallel import map_in_threads
from causalchapter.store.schemas import GRANULARITY_KEYS
from causalchapter.text.decoding import decode_lines
from causalchapter.text.parsers import FORMULA_PATTERN, normalize_column_name, parse_json, parse_table
from causalchapter.text.timestamps import TIMESTAMP_PATTERN, format_timestamp, parse_timestamp

if TYPE_CHECKING:
    from causalchapter.store.s3 import S3FileSystem

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
#: Each column's canonical name, and its aliases.
COLUMNS = {
    "video_id": ("id",),
    "media": ("video", "file", "path", "recording", "presenter"),
    "slides": ("presentation",),
    "slides_offset_s": ("slides_offset",),
    "sound": ("audio",),
    "captions": ("caption", "subtitles", "transcript"),
    "chapters": ("labels",),
    "course": (),
    "language": ("lang",),
    "platform_id": ("entry_id",),
    "chapters_per_hour": (),
    "min_length": (),
}
COLUMN_ALIASES = {alias: column for column, aliases in COLUMNS.items() for alias in (column, *aliases)}
RECORDING_COLUMNS = ("media", "slides", "sound")
FILE_COLUMNS = (*RECORDING_COLUMNS, "captions")
PATH_COLUMNS = (*FILE_COLUMNS, "chapters")
#: An unknown column name at least this similar to a known one is reported as a misspelling.
MIN_MISSPELLING_SIMILARITY = 0.8
#: Matches "1,200" and "1.200", whose separator may mark thousands or decimals.
AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
#: The same, except for a number such as "62.125", which is how `--write-manifest` has always written an offset.
AMBIGUOUS_OFFSET_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3}|\.\d\d0)")
JSON_LIST_PATTERN = re.compile(r'\[".*"\]')
#: A recording may have any other suffix, because its content tells its format.
DOCUMENT_SUFFIXES = (
    ".pdf", ".ppt", ".pptx", ".pps", ".ppsx", ".key", ".odp", ".doc", ".docx", ".odt", ".html", ".htm", ".md", ".zip",
    ".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp",
)  # fmt: skip

Row = dict[str, Any]
#: A row with its location for error messages, such as "line 3".
LocatedRow = tuple[str, Row]
#: The paths in each of a row's PATH_COLUMNS.
CellPaths = dict[str, list[str]]


def read_manifest(filesystem: ReadableFileSystem, entry: FileEntry) -> list[LectureFiles] | None:
    """Returns None if the file is not a manifest. Relative paths are resolved against its directory."""
    with prefix_errors(entry.name):
        if entry.size == 0:
            raise InputError("is empty, and lists no lectures")
        raw_rows = read_rows(filesystem, entry, _is_header)
        if raw_rows is None:
            return None
        rows = [(location, normalize_row(row, COLUMN_ALIASES)) for location, row in raw_rows]
        check_columns(raw_rows, COLUMN_ALIASES)
        paths_by_row, entries = _resolve_paths(filesystem, rows)

    lectures = []
    errors = []
    for (location, row), paths in zip(rows, paths_by_row, strict=True):
        try:
            with prefix_errors(f"{entry.name}: {location}"):
                lectures.append(_parse_lecture(row, paths, entries))
        except InputError as error:
            errors.append(str(error))
    id_counts = Counter(lecture.video_id for lecture in lectures)
    duplicate_ids = [video_id for video_id, count in id_counts.items() if count > 1]
    errors += [f"{entry.name}: several rows have the id {video_id}" for video_id in duplicate_ids]
    raise_if_errors(errors)
    if not lectures:
        raise InputError(f"{entry.name}: lists no lectures")
    return sorted(lectures, key=lambda lecture: lecture.video_id)


def read_rows(
    filesystem: ReadableFileSystem, entry: FileEntry, is_header: Callable[[list[str]], bool]
) -> list[LocatedRow] | None:
    """Returns None for a CSV or TSV file in which no line satisfies `is_header`."""
    suffix = filenames.get_suffix(entry.name)
    if suffix == ".parquet":
        return _read_parquet_rows(filesystem, entry)
    lines = decode_lines(read_text_file(filesystem, entry))
    if suffix not in (".csv", ".tsv"):
        return _parse_json_rows(lines)
    table = parse_table(lines, is_header)
    return None if table is None else [(f"line {line_number}", row) for line_number, row in table]


def check_columns(rows: list[LocatedRow], aliases: Mapping[str, str]) -> None:
    """Rejects duplicate and misspelled columns. Other unknown columns are the user's data, and are ignored."""
    raw_names = {name for _, row in rows for name in row}
    names = [normalize_column_name(name) for name in raw_names]
    column_counts = Counter(aliases[name] for name in names if name in aliases)
    for column, count in column_counts.items():
        if count > 1:
            raise InputError(f"several columns mean {column}; keep one")
    absent_columns = set(aliases.values()) - column_counts.keys()
    for name in sorted(set(names) - aliases.keys()):
        if matches := get_close_matches(name, absent_columns, n=1, cutoff=MIN_MISSPELLING_SIMILARITY):
            raise InputError(f"unknown column {name}; did you mean {matches[0]}?")


def normalize_row(row: Mapping[str, Any], aliases: Mapping[str, str]) -> Row:
    """Returns the nonempty cells of the known columns, keyed by canonical column name."""
    cells: Row = {}
    for name, value in row.items():
        column = aliases.get(normalize_column_name(name))
        if isinstance(value, str):
            value = _unescape_formula(value.strip())
        if column and not _is_empty(value):
            cells[column] = value
    return cells


def get_cell_paths(row: Row, column: str) -> list[str]:
    """A cell holds a list of paths, or one path per line. Only "captions" is meant to hold several."""
    return _list_path_candidates(row, column)[0]


def list_entries(filesystem: ReadableFileSystem, paths: Iterable[str]) -> dict[str, FileEntry]:
    """Returns the entries of the directories of `paths`, by path. Each directory is listed once."""

    def list_directory(directory: str) -> list[FileEntry]:
        root, prefix = resolve_location(filesystem, f"{directory}/" if directory else "")
        return [
            FileEntry(posixpath.join(directory, posixpath.basename(entry.name)), entry.size, entry.version)
            for entry in _list_with_hidden_files(root, prefix.strip("/"))
        ]

    directories = {posixpath.dirname(path) for path in paths if path.startswith("s3://") or "://" not in path}
    return {entry.name: entry for listing in map_in_threads(list_directory, directories) for entry in listing}


def derive_video_id(path: str) -> str:
    return posixpath.splitext(path.removeprefix("s3://").lstrip("/"))[0]


def _list_with_hidden_files(filesystem: ReadableFileSystem, directory: str) -> list[FileEntry]:
    if isinstance(filesystem, LocalFileSystem):
        try:
            return list(filesystem.walk(None, directory, recursive=False, include_hidden=True))
        except OSError:  # Only the lectures in an unreadable directory fail.
            return []
    if filesystem.uri.startswith("s3://"):
        return list(cast("S3FileSystem", filesystem)._list_objects(directory, "/"))
    return list(filesystem.list(directory, recursive=False))


def _list_path_candidates(row: Row, column: str) -> list[list[str]]:
    """Returns the interpretations of a cell, each a list of paths, the most common one first.

    Backslashes usually separate directories, and line breaks separate paths, but a filename may contain either.
    Decoding a text manifest composes its characters, whereas files from macOS may have decomposed names.
    """
    cell = row.get(column, [])
    if isinstance(cell, str) and JSON_LIST_PATTERN.fullmatch(cell):
        cell = parse_json([cell])
    if column == "chapters" and not _is_label_path(cell):
        return [[]]
    items = [str(item) for item in cell] if isinstance(cell, list) else str(cell).splitlines()
    literal_items = items if isinstance(cell, list) else re.split(r"\n(?=/|s3://)", str(cell))
    paths = [_normalize_path(item.strip(), is_literal=False) for item in items if item.strip()]
    literal_paths = [_normalize_path(item, is_literal=True) for item in literal_items if item.strip()]
    return [paths, literal_paths, [unicodedata.normalize("NFD", path) for path in paths]]


def _resolve_paths(
    filesystem: ReadableFileSystem, rows: list[LocatedRow]
) -> tuple[list[CellPaths], dict[str, FileEntry]]:
    """Returns the paths of each row, and the entries by path. A cell means its first candidate whose files exist."""
    candidates_by_row = []
    for location, row in rows:
        with prefix_errors(location):
            candidates_by_row.append({column: _list_path_candidates(row, column) for column in PATH_COLUMNS})
    cells = [candidates for row_candidates in candidates_by_row for candidates in row_candidates.values()]
    entries = list_entries(filesystem, {path for candidates in cells for path in candidates[0]})
    unresolved_cells = [candidates for candidates in cells if not all(path in entries for path in candidates[0])]
    other_paths = {path for first, *others in unresolved_cells for path in chain(*others) if path not in first}
    entries |= list_entries(filesystem, other_paths)

    def select_candidate(candidates: list[list[str]]) -> list[str]:
        return next((paths for paths in candidates if all(path in entries for path in paths)), candidates[0])

    paths_by_row = [{column: select_candidate(cell) for column, cell in row.items()} for row in candidates_by_row]
    return paths_by_row, entries


def _read_parquet_rows(filesystem: ReadableFileSystem, entry: FileEntry) -> list[LocatedRow]:
    try:
        rows = from_parquet(filesystem.read(entry.name)).to_pylist()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"damaged Parquet: {error}") from error
    return [(f"row {row_number}", row) for row_number, row in enumerate(rows, 1)]


def _parse_json_rows(lines: list[str]) -> list[LocatedRow]:
    rows = []
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        location = f"line {line_number}"
        with prefix_errors(location):
            row = parse_json([line])
            if not isinstance(row, dict):
                raise InputError("expected one JSON object per line")
        rows.append((location, row))
    return rows


def _is_header(header: list[str]) -> bool:
    """A table with a "start" column is a transcript."""
    return any(COLUMN_ALIASES.get(name) in FILE_COLUMNS for name in header) and "start" not in header


def _unescape_formula(text: str) -> str:
    return text.removeprefix("'") if FORMULA_PATTERN.match(text) else text


def _is_empty(cell: Any) -> bool:
    return cell in (None, "", []) or (isinstance(cell, float) and math.isnan(cell))


def _is_label_path(cell: Any) -> bool:
    """Distinguishes paths from inline chapters: they have a suffix, and are absolute or have no timestamp."""
    if isinstance(cell, list):
        return all(isinstance(item, str) and _is_label_path(item) for item in cell)
    if not (isinstance(cell, str) and re.search(r"\.\w+$", cell)):
        return False
    return cell.startswith(("/", "s3://")) or not re.search(TIMESTAMP_PATTERN, cell)


def _normalize_path(path: str, is_literal: bool) -> str:
    return path if "://" in path else posixpath.normpath(path if is_literal else path.replace("\\", "/"))


def _parse_lecture(row: Row, paths: CellPaths, entries: dict[str, FileEntry]) -> LectureFiles:
    def find_recording(column: str) -> FileEntry | None:
        return entries.get(paths[column][0]) if paths[column] else None

    def find_entries(column: str) -> list[FileEntry]:
        return [entries[path] for path in paths[column] if path in entries]

    slides = find_recording("slides")
    sound = find_recording("sound")
    media = find_recording("media") or sound or slides
    lecture = LectureFiles(
        video_id=str(row.get("video_id", _derive_default_id(paths))),
        media=media,
        slides=None if slides is media else slides,
        sound=None if sound is media else sound,
        subtitles=[SubtitleFile(entry, _find_language_tag(entry.name)) for entry in find_entries("captions")],
        labels=find_entries("chapters"),
        language=_parse_language(_get_text(row, "language")),
        slides_offset_s=_parse_slides_offset(row.get("slides_offset_s", 0)),
        granularity={name: _parse_granularity(name, row[name]) for name in GRANULARITY_KEYS if name in row},
        course=_get_text(row, "course"),
        platform_id=_get_text(row, "platform_id"),
    )
    # A column named "file" may hold recordings or subtitles.
    if media and not lecture.subtitles and filenames.get_suffix(media.name) in filenames.ALL_SUBTITLE_SUFFIXES:
        lecture.subtitles = [SubtitleFile(media)]
        lecture.media = None
    if "chapters" in row and not paths["chapters"]:
        lecture.manifest_chapters = _format_inline_chapters(row["chapters"])
    for column in RECORDING_COLUMNS:
        if paths[column] and filenames.get_suffix(paths[column][0]) in DOCUMENT_SUFFIXES:
            lecture.error = f"{paths[column][0]}: the column {column} takes a recording, not a document or an image"
    if missing_paths := [path for path in chain(*paths.values()) if path not in entries]:
        lecture.error = f"{missing_paths[0]}: no such file; a manifest names paths and s3:// addresses"
    return lecture


def _derive_default_id(paths: CellPaths) -> str:
    """Returns the stem of the row's first path. A subtitle file's stem loses its tags, such as the language."""
    if recording_paths := [path for column in RECORDING_COLUMNS for path in paths[column]]:
        return derive_video_id(recording_paths[0])
    subtitle_paths = paths["captions"]
    if not subtitle_paths:
        raise InputError("names neither media nor captions")
    parsed_stems = filenames.parse_stem(derive_video_id(subtitle_paths[0]))
    return [parsed.stem for parsed in parsed_stems if parsed.is_unambiguous][-1]


def _get_text(row: Row, column: str) -> str | None:
    return str(row[column]) if column in row else None


def _find_language_tag(path: str) -> str:
    parsed_stems = filenames.parse_stem(posixpath.splitext(path)[0])
    return next((parsed.language_tag for parsed in parsed_stems if parsed.language_tag), "")


def _parse_language(text: str | None) -> str | None:
    if text is None:
        return None
    primary_subtag = re.split(r"[-_ ]", text)[0]
    code = filenames.get_language_code(text) or filenames.get_language_code(primary_subtag)
    if not (code or langcodes.tag_is_valid(text)):
        raise InputError(f"language {text!r}: expected a code such as en or pt-BR")
    return code or text.lower()


def _parse_granularity(name: str, cell: Any) -> float:
    """Accepts a decimal comma, and [H:]M:SS for a length. The value must be within the bounds of the setting `name`."""
    text = str(cell)
    is_length = name == "min_length"
    # A rate is never meant to be in the thousands, so "3.333" is ambiguous only as a length.
    if is_length:
        _check_separator(name, cell, AMBIGUOUS_NUMBER_PATTERN)
    is_timestamp = is_length and re.fullmatch(TIMESTAMP_PATTERN, text)
    try:
        value = parse_timestamp(text) if is_timestamp else float(text.replace(",", "."))
        return getattr(TypeAdapter(SegmentationConfig).validate_python({name: value}), name)
    except (ValueError, OverflowError):
        raise InputError(
            f"{name} {cell!r}: expected a positive number within the limit of --{name.replace('_', '-')}"
        ) from None


def _check_separator(column: str, cell: Any, ambiguous_pattern: re.Pattern[str]) -> None:
    if isinstance(cell, str) and ambiguous_pattern.fullmatch(cell):
        raise InputError(
            f"{column} {cell!r}: the separator may mark thousands or decimals; "
            "write seconds without a thousands separator and with at most two decimals, or H:MM:SS"
        )


def _parse_slides_offset(cell: Any) -> float:
    _check_separator("slides_offset_s", cell, AMBIGUOUS_OFFSET_PATTERN)
    text = str(cell)
    sign = -1 if text.startswith("-") else 1
    try:
        seconds = sign * parse_timestamp(text.removeprefix("-"))
    except (ValueError, OverflowError):
        seconds = math.nan
    if not math.isfinite(seconds):
        raise InputError(f"slides_offset_s {text!r}: expected seconds, or H:MM:SS")
    return seconds


def _format_inline_chapters(cell: Any) -> str:
    """Returns lines of "H:MM:SS Title".

    `cell` holds such lines, which ";" or "|" may also separate, or a list of {start_s, title}.
    """
    if not isinstance(cell, list):
        return re.sub(rf"\s*[;|]\s*(?={TIMESTAMP_PATTERN})", "\n", str(cell))
    lines = []
    try:
        for marker in cell:
            timestamp = format_timestamp(float(marker["start_s"]))
            title = " ".join((marker.get("title") or "").split())
            lines.append(f"{timestamp} {title}")
    except (TypeError, KeyError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(
            "chapters: expected a file, lines of 'H:MM:SS Title', or a list of {start_s, title}"
        ) from error
    return "\n".join(lines)
