"""Keeps the results that earlier releases made without caption files that they skipped by name."""

import posixpath
from dataclasses import replace

from causalchapter.ingest.archive import filenames
from causalchapter.ingest.archive.scanning import PRODUCT_HEADERS
from causalchapter.records.lecture_files import LectureFiles
from causalchapter.records.report import Report
from causalchapter.store.inputs import InputLecture

UNUSED_SKIP_REASON = "its lecture was chaptered without it; --recompute uses it"


def remove_unused_subtitles(lecture: InputLecture, stored: Report | None) -> LectureFiles | None:
    """Returns the lecture's files without such captions, if these are new to its `stored` result, and else None."""
    files = lecture.files
    if stored is None or (stored.captions and _was_skipped_by_name(stored.captions)):
        return None
    subtitles = [file for file in files.subtitles if not _was_skipped_by_name(file.entry.name)]
    if subtitles == files.subtitles:
        return None
    if any(stored.input_hash == lecture.identity.get_input_hash(uses_labels) for uses_labels in (False, True)):
        return None
    reduced_files = replace(files, subtitles=subtitles)
    return reduced_files if reduced_files.media or subtitles else None


def _was_skipped_by_name(name: str) -> bool:
    return bool(filenames.split_sidecar_suffix(name)) or posixpath.basename(name) in PRODUCT_HEADERS
