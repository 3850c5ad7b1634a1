"""Lists the lectures of INPUT, which is a directory, an S3 prefix, a manifest, a benchmark or one lecture's file."""

import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import compress

from causalchapter.errors import InputError
from causalchapter.ingest.archive import filenames, manifest
from causalchapter.ingest.archive.archive import Archive, list_files
from causalchapter.ingest.archive.benchmark_datasets import is_benchmark, open_benchmark
from causalchapter.ingest.archive.packages import read_packaged_lectures
from causalchapter.ingest.archive.streams import group_entries
from causalchapter.ingest.subtitle_loading import load_cues
from causalchapter.ingest.subtitles.cues import NonSpeechTrackError, NotSubtitlesError
from causalchapter.records.lecture_files import FileEntry, LectureFiles, SubtitleFile
from causalchapter.store.export_discovery import find_exported_names
from causalchapter.store.filesystem import ReadableFileSystem
from causalchapter.store.header import OUTPUT_HEADER
from causalchapter.store.lease import LEASE_DIRECTORY
from causalchapter.store.local import LocalFileSystem
from causalchapter.store.locations import open_filesystem
from causalchapter.store.model_directory import MODEL_HEADERS
from causalchapter.store.parallel import map_in_threads

#: These files identify an OUTPUT or a model directory that lies within INPUT.
PRODUCT_HEADERS = (OUTPUT_HEADER, *MODEL_HEADERS)
#: Such a header has this key within its first HEADER_PREFIX_BYTES.
HEADER_SIGNATURE = b'"format_version"'
HEADER_PREFIX_BYTES = 256
#: Beside such a header, the names of the product's data files start with one of these.
PRODUCT_PREFIXES = ("_", "edits/", "adapter/")
#: A run writes its lease, its record and its log before its OUTPUT has a header.
RUN_FILE_PATTERN = re.compile(r"(?:^|/)(?:_runs/\d{8}\.json|_history/\d{8}T[\d.]+Z-[0-9a-f]+\.(?:json|log))$")
EXPORTED_SKIP_REASON = "written by `export`, and not modified since"
PRODUCT_SKIP_REASON = "part of an output or a model directory"
MAX_LISTED_REASONS = 3


def open_input(uri: str) -> ReadableFileSystem:
    return open_benchmark(uri) if is_benchmark(uri) else open_filesystem(uri)


def scan_archive(source: str | os.PathLike[str]) -> Archive:
    uri = os.fspath(source)
    filesystem = open_input(uri)
    unlisted: dict[str, str] = {}
    listing = filesystem.walk(unlisted.__setitem__) if isinstance(filesystem, LocalFileSystem) else filesystem.list()
    if (entries := list(listing)) or unlisted:
        return _scan_directory(uri, filesystem, entries, unlisted)
    parent, _, name = filesystem.uri.rpartition("/")
    if parent != "s3:/":
        filesystem = open_filesystem(parent or "/")
        entries = list(filesystem.list(recursive=False))
        if entry := next((entry for entry in entries if entry.name == name), None):
            return _scan_file(filesystem, entry, entries)
    raise InputError(f"{uri}: no such file or directory, or it is empty")


def _scan_directory(
    uri: str, filesystem: ReadableFileSystem, entries: list[FileEntry], unlisted: dict[str, str]
) -> Archive:
    """`unlisted` has the reason for each name that the listing had to omit."""
    archive = _group_entries(filesystem, entries, find_exported_names(filesystem, entries))
    archive.skip_reasons.update(unlisted)
    if not archive.lectures:
        reason_counts = Counter(archive.skip_reasons.values()).most_common(MAX_LISTED_REASONS)
        notes = "".join(f"; {count} of them: {reason}" for reason, count in reason_counts)
        file_count = len(entries) + len(unlisted)
        raise InputError(f"{uri}: none of its {file_count} files is a recording or captions{notes}")
    return archive


def _scan_file(filesystem: ReadableFileSystem, entry: FileEntry, siblings: list[FileEntry]) -> Archive:
    if filenames.get_suffix(entry.name) in manifest.SUFFIXES:
        if lectures := manifest.read_manifest(filesystem, entry):
            return Archive(filesystem, lectures, is_complete=False, manifest=entry.name)
        if not _has_speech(filesystem, entry):
            raise InputError(
                f"{entry.name}: neither captions nor a manifest, whose header needs a column media or captions"
            )
    exported_names = find_exported_names(filesystem, siblings) - {entry.name}
    archive = _group_entries(filesystem, siblings, exported_names)
    lecture = _select_lecture(entry, archive.lectures)
    parts = [part for part in archive.parts.get(lecture.video_id, []) if entry in list_files(part)]
    return Archive(filesystem, [lecture], is_complete=False, parts={lecture.video_id: parts})


def _group_entries(filesystem: ReadableFileSystem, entries: list[FileEntry], exported_names: set[str]) -> Archive:
    skip_reasons = dict.fromkeys(_find_product_names(filesystem, entries), PRODUCT_SKIP_REASON)
    skip_reasons |= {entry.name: PRODUCT_SKIP_REASON for entry in entries if RUN_FILE_PATTERN.search(entry.name)}
    skip_reasons |= dict.fromkeys(sorted(exported_names), EXPORTED_SKIP_REASON)
    entries = [entry for entry in entries if entry.name not in skip_reasons]
    packaged = read_packaged_lectures(filesystem, entries)
    ungrouped = [entry for entry in entries if entry.name not in packaged]
    archive = group_entries(filesystem, ungrouped, list(packaged.values()), cache(partial(_has_speech, filesystem)))
    archive.skip_reasons.update(skip_reasons)
    return archive


def _has_speech(filesystem: ReadableFileSystem, entry: FileEntry) -> bool:
    """Damaged captions count as speech, so that the run reports their error."""
    try:
        load_cues(filesystem, SubtitleFile(entry, is_ambiguous=True))
    except InputError as error:
        return not isinstance(error, NotSubtitlesError | NonSpeechTrackError)
    return True


def _find_product_names(filesystem: ReadableFileSystem, entries: list[FileEntry]) -> list[str]:
    """Returns the headers and the data files of the outputs and the model directories among `entries`."""
    candidates = [entry for entry in entries if entry.name.rpartition("/")[2] in PRODUCT_HEADERS]
    if not candidates:
        return []
    # An output whose header is damaged still has its lease.
    leased_directories = {
        entry.name.rpartition(f"{LEASE_DIRECTORY}/")[0] for entry in entries if f"{LEASE_DIRECTORY}/" in entry.name
    }

    def is_header(entry: FileEntry) -> bool:
        if _get_directory_prefix(entry.name) in leased_directories:
            return True
        with suppress(InputError, OSError):
            return entry.size == 0 or HEADER_SIGNATURE in filesystem.read_range(entry.name, 0, HEADER_PREFIX_BYTES)
        return False

    headers = [entry.name for entry in compress(candidates, map_in_threads(is_header, candidates))]
    prefixes = tuple(_get_directory_prefix(name) + prefix for name in headers for prefix in PRODUCT_PREFIXES)
    return headers + [entry.name for entry in entries if entry.name.startswith(prefixes) and _is_data_file(entry.name)]


def _get_directory_prefix(name: str) -> str:
    return name[: name.rfind("/") + 1]


def _is_data_file(name: str) -> bool:
    return filenames.get_suffix(name) not in filenames.MEDIA_SUFFIXES + filenames.SUBTITLE_SUFFIXES


def _select_lecture(entry: FileEntry, lectures: list[LectureFiles]) -> LectureFiles:
    """The lecture that uses `entry`, the file that the user named, regardless of its suffix and its siblings."""
    for lecture in lectures:
        if entry in lecture.subtitle_entries:
            return replace(lecture, subtitles=[SubtitleFile(entry)], language=None)
        if entry in lecture.labels:
            return replace(lecture, labels=[entry])
        if entry in lecture.recordings and not lecture.error:
            return lecture
    stem = entry.name.rpartition(".")[0] or entry.name
    if filenames.get_suffix(entry.name) in filenames.MEDIA_SUFFIXES:
        video_ids = (stem, filenames.parse_stream_role(stem)[0])
        lecture = next((lecture for lecture in lectures if lecture.video_id in video_ids), LectureFiles(stem))
        return replace(lecture, media=entry, error=None)
    return LectureFiles(stem, subtitles=[SubtitleFile(entry)])
