"""A lecture's thumbnails, as one image with a row for each chapter."""

from io import BytesIO
from pathlib import Path

from PIL import Image, ImageOps

from causalchapter.errors import InputError
from causalchapter.ingest.media.container import open_recording
from causalchapter.ingest.media.thumbnails import render_thumbnail
from causalchapter.records.chapter import Chapter
from causalchapter.store.filesystem import ReadableFileSystem

THUMBNAIL_WIDTH = 320
THUMBNAIL_HEIGHT = 180
MAX_JPEG_HEIGHT = 65_500
#: The previous chapter's slide is often still shown when a chapter starts.
THUMBNAIL_DELAY_S = 10


def list_thumbnail_times(chapters: list[Chapter]) -> list[float]:
    return [min(chapter.start_s + THUMBNAIL_DELAY_S, (chapter.start_s + chapter.end_s) / 2) for chapter in chapters]


def write_thumbnails(filesystem: ReadableFileSystem, recording_name: str, times_s: list[float], target: Path) -> None:
    """Raises InputError if the recording has no picture."""
    if THUMBNAIL_HEIGHT * len(times_s) > MAX_JPEG_HEIGHT:
        raise InputError(f"{len(times_s)} thumbnails exceed the height of a JPEG image")
    image = Image.new("RGB", (THUMBNAIL_WIDTH, THUMBNAIL_HEIGHT * len(times_s)))
    with filesystem.open(recording_name) as file:
        for index, time_s in enumerate(times_s):
            with open_recording(file) as recording:
                thumbnail = Image.open(BytesIO(render_thumbnail(recording, time_s, THUMBNAIL_WIDTH)))
            image.paste(ImageOps.pad(thumbnail, (THUMBNAIL_WIDTH, THUMBNAIL_HEIGHT)), (0, THUMBNAIL_HEIGHT * index))
    image.save(target, "JPEG", quality=80)
