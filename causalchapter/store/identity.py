"""The one definition of a lecture's identity: its content. Results, cache entries, edits and exports use it.

A lecture's `content_id` is a hash of its recordings or, if it has none, of its subtitles. Names, locations and
modification times are not part of it. Its `input_hash` also covers the other inputs that its result depends on.
"""

import hashlib
import posixpath
from dataclasses import dataclass

from causalchapter.errors import InputError
from causalchapter.records.lecture_files import FileEntry, LectureFiles
from causalchapter.records.report import Report
from causalchapter.store.filesystem import ReadableFileSystem
from causalchapter.store.hashing import hash_values
from causalchapter.store.locations import MAX_TEXT_BYTES, resolve_location
from causalchapter.store.parallel import map_in_threads

#: A recording is identified by its size and this many evenly spaced ranges, which include both ends.
SAMPLE_COUNT = 5
SAMPLE_BYTES = 64 << 10

#: For each file's URI, its version and its hash when it was last read.
FileHashes = dict[str, tuple[str, str]]


@dataclass(frozen=True)
class LectureIdentity:
    content_id: str
    #: Of the content, the subtitles, and what a manifest says about the files.
    files_hash: str
    labels_hash: str = ""

    def get_input_hash(self, uses_labels: bool) -> str:
        return hash_values(self.files_hash, self.labels_hash) if uses_labels else self.files_hash


def hash_file(filesystem: ReadableFileSystem, entry: FileEntry, is_text: bool = False) -> str:
    """Hashes all of a text file, where one changed word matters, and samples of any other."""
    filesystem, name = resolve_location(filesystem, entry.name)
    if entry.size <= (MAX_TEXT_BYTES if is_text else SAMPLE_COUNT * SAMPLE_BYTES):
        data = filesystem.read(name)
    else:
        offsets = [index * (entry.size - SAMPLE_BYTES) // (SAMPLE_COUNT - 1) for index in range(SAMPLE_COUNT)]
        data = b"".join(filesystem.read_range(name, offset, SAMPLE_BYTES) for offset in offsets)
    return hash_values(entry.size, hashlib.sha256(data).hexdigest())


def compute_content_id(file_hashes: list[str]) -> str:
    return hash_values(file_hashes)


def identify_lectures(
    filesystem: ReadableFileSystem, lectures: list[LectureFiles], known_hashes: FileHashes
) -> list[LectureIdentity]:
    """Reads only the files whose version is not in `known_hashes`, and adds them to it."""
    is_text_by_entry = {entry: False for lecture in lectures for entry in lecture.recordings}
    is_text_by_entry |= {entry: True for lecture in lectures for entry in _list_subtitles(lecture) + lecture.labels}

    def read_hash(entry: FileEntry) -> str:
        uri = get_file_uri(filesystem.uri, entry.name)
        try:
            known_hashes[uri] = (entry.version, hash_file(filesystem, entry, is_text_by_entry[entry]))
        except (InputError, OSError):  # The read stage reports the cause, for this lecture alone.
            return hash_values("unreadable", uri, entry.version)
        return known_hashes[uri][1]

    hashes = {}
    for entry in is_text_by_entry:
        version, file_hash = known_hashes.get(get_file_uri(filesystem.uri, entry.name), (None, ""))
        if version == entry.version:
            hashes[entry] = file_hash
    changed_entries = [entry for entry in is_text_by_entry if entry not in hashes]
    hashes.update(zip(changed_entries, map_in_threads(read_hash, changed_entries), strict=True))
    return [_identify_lecture(lecture, hashes) for lecture in lectures]


def get_file_uri(source: str, name: str) -> str:
    return name if name.startswith("s3://") else posixpath.join(source, name)


def get_content_keys(report: Report) -> list[str]:
    """The keys under which an edit may refer to this report's content, the preferred one first."""
    size_key = get_size_key(report.duration_s, report.input_bytes)
    return [report.content_id, size_key] if report.content_id else [size_key]


def get_size_key(duration_s: float | None, input_bytes: int) -> str:
    """Stands in for `content_id` in results and edits of the first release, which have none."""
    return hash_values(duration_s and float(duration_s), input_bytes)


def _list_subtitles(lecture: LectureFiles) -> list[FileEntry]:
    """An ambiguous file beside real subtitles is usually metadata, and is not part of the lecture."""
    return [file.entry for file in lecture.subtitles if not (file.is_ambiguous and lecture.has_subtitles)]


def _identify_lecture(lecture: LectureFiles, hashes: dict[FileEntry, str]) -> LectureIdentity:
    subtitle_hashes = sorted(hashes[entry] for entry in _list_subtitles(lecture))
    content_id = compute_content_id([hashes[entry] for entry in lecture.recordings] or subtitle_hashes)
    return LectureIdentity(
        content_id,
        hash_values(content_id, subtitle_hashes, lecture.language, float(lecture.slides_offset_s), lecture.error),
        hash_values(sorted(hashes[entry] for entry in lecture.labels), lecture.manifest_chapters),
    )
