"""A lecture's recording and its thumbnails. A lecture is named only by its id, so a request cannot name a file."""

import mimetypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO

from flask import Request, Response
from werkzeug.wsgi import FileWrapper

from causalchapter.errors import InputError, StoreError
from causalchapter.ingest.archive import filenames
from causalchapter.ingest.media.container import Recording, open_recording
from causalchapter.ingest.media.thumbnails import render_thumbnail
from causalchapter.records.report import Report
from causalchapter.store.locations import open_filesystem, resolve_location
from causalchapter.store.output import OutputStore

MEDIA_BLOCK_BYTES = 1 << 20
#: A player asks for the rest of the file, and stops reading when it pauses. That would occupy a server thread.
MAX_OPEN_RANGE_BYTES = 8 << 20
CACHE_SIZE = 512


class MediaService:
    def __init__(self, store: OutputStore) -> None:
        self._store = store
        self.render_thumbnail = lru_cache(CACHE_SIZE)(self._render_thumbnail)
        self._has_video_stream = lru_cache(CACHE_SIZE)(_has_video_stream)

    def has_picture(self, report: Report) -> bool:
        """False for a sound-only recording, and for one that cannot be opened."""
        try:
            return self._has_video_stream(report)
        except (InputError, StoreError, OSError):
            return False

    def create_media_response(self, video_id: str, request: Request) -> Response:
        report = self._store.read_result(video_id).report
        file = _open_media_file(report, report.media)
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        mime_type = mimetypes.guess_type(report.media or "")[0] or ""
        if not mime_type.startswith(("video/", "audio/")):
            mime_type = "video/mp4"
        # The server's own file wrapper would read from S3 on the thread that serves every connection.
        response = Response(FileWrapper(file, MEDIA_BLOCK_BYTES), mimetype=mime_type, direct_passthrough=True)
        response.content_length = size
        response.make_conditional(_limit_open_range(request), accept_ranges=True, complete_length=size)
        return response

    def _render_thumbnail(self, video_id: str, time_s: float, width: int, content_key: str | None) -> bytes:
        """`content_key` is only part of the cache's key."""
        report = self._store.read_result(video_id).report
        with _open_picture_recording(report) as recording:
            return render_thumbnail(recording, time_s - report.slides_offset_s, width)


def _limit_open_range(request: Request) -> dict[str, object]:
    """The request's WSGI environment, with an end added to a range such as `bytes=100-`."""
    match request.range and request.range.ranges:
        case [(int(start), None)] if start >= 0:
            return request.environ | {"HTTP_RANGE": f"bytes={start}-{start + MAX_OPEN_RANGE_BYTES - 1}"}
    return request.environ


def _has_video_stream(report: Report) -> bool:
    with _open_picture_recording(report) as recording:
        return recording.video is not None


@contextmanager
def _open_picture_recording(report: Report) -> Iterator[Recording]:
    with _open_media_file(report, report.slides or report.media) as file, open_recording(file) as recording:
        yield recording


def _open_media_file(report: Report, name: str | None) -> IO[bytes]:
    if not (name and report.source and filenames.get_suffix(name) in filenames.MEDIA_SUFFIXES):
        raise FileNotFoundError(f"{report.video_id} has no recording")
    filesystem, resolved_name = resolve_location(open_filesystem(report.source), name)
    return filesystem.open(resolved_name)
