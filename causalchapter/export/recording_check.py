"""Checks that a recording still has the content that was chaptered."""

from collections.abc import Callable
from contextlib import suppress

from causalchapter.errors import InputError
from causalchapter.export.destination import read_size
from causalchapter.records.lecture_files import FileEntry
from causalchapter.records.report import Report
from causalchapter.store.identity import FileHashes, compute_content_id, hash_file
from causalchapter.store.locations import open_filesystem, resolve_location


def verify_recordings(report: Report, load_file_hashes: Callable[[], FileHashes]) -> str | None:
    """Returns the URI of the lecture's separate audio file, if it has one.

    The content id covers that file, but `report` does not name it, so each file that jobs have read is tried in its
    position. A result of the first release has no content id, and only the copy's duration is checked.
    """
    if report.content_id is None:
        return None
    assert report.source
    media_hash, *slide_hashes = (_hash_recording(report.source, name) for name in (report.media, report.slides) if name)
    if compute_content_id([media_hash, *slide_hashes]) == report.content_id:
        return None
    error = InputError(f"{report.media} has changed since it was chaptered; run `chapter` again")
    for uri, (_, audio_hash) in load_file_hashes().items():
        if compute_content_id([media_hash, audio_hash, *slide_hashes]) == report.content_id:
            with suppress(InputError):  # This may be an earlier location of the file.
                if _hash_recording(report.source, uri) == audio_hash:
                    return uri
            error = InputError(f"{uri} has moved or changed since it was chaptered; run `chapter` again")
    raise error


def _hash_recording(source: str, name: str) -> str:
    filesystem, resolved_name = resolve_location(open_filesystem(source), name)
    size = read_size(filesystem, resolved_name)
    if size is None:
        raise InputError(f"{name} is no longer in {source}; run `chapter` on its new location")
    return hash_file(filesystem, FileEntry(resolved_name, size, ""))
