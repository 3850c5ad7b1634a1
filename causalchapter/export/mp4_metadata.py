"""Copies an MP4's tags and covers byte for byte, because FFmpeg writes only the tags that it knows."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from causalchapter.errors import InputError
from causalchapter.ingest.media.mp4_boxes import BOX_HEADER, Box, iterate_boxes

MAX_METADATA_BYTES = 64 << 20
#: User data, which includes iTunes tags and covers; QuickTime keys; and extensions such as XMP.
MOVIE_METADATA_TYPES = (b"udta", b"meta", b"uuid")


@dataclass(frozen=True)
class Mp4Metadata:
    """Serialized boxes, without Nero's chapter list."""

    #: The children of `moov`.
    movie_boxes: bytes
    top_level_boxes: bytes

    @property
    def placeholder_tags(self) -> dict[str, str]:
        """Tags for which FFmpeg writes a `udta` box that is larger than `movie_boxes`."""
        return {"comment": " " * (len(self.movie_boxes) + BOX_HEADER.size)}


def read_metadata(file: IO[bytes]) -> Mp4Metadata:
    top_level_boxes, movie_boxes = _list_boxes(file)
    extensions = [box for box in top_level_boxes if box.type == b"uuid"]
    movie_boxes = [box for box in movie_boxes if box.type in MOVIE_METADATA_TYPES]
    if sum(box.end - box.start for box in extensions + movie_boxes) > MAX_METADATA_BYTES:
        raise InputError(f"its tags are larger than the limit of {MAX_METADATA_BYTES >> 20} MiB")
    return Mp4Metadata(
        b"".join(_read_box(file, box) for box in movie_boxes), b"".join(_read_box(file, box) for box in extensions)
    )


def write_metadata(path: Path, metadata: Mp4Metadata) -> None:
    """Overwrites the `udta` box that holds `metadata.placeholder_tags`, so that no sample's offset changes."""
    with path.open("r+b") as file:
        _, movie_boxes = _list_boxes(file)
        placeholder = next(box for box in movie_boxes if box.type == b"udta")
        padding_size = placeholder.end - placeholder.start - len(metadata.movie_boxes)
        file.seek(placeholder.start)
        file.write(metadata.movie_boxes + _build_box(b"free", bytes(padding_size - BOX_HEADER.size)))
        file.seek(0, os.SEEK_END)
        file.write(metadata.top_level_boxes)


def _list_boxes(file: IO[bytes]) -> tuple[list[Box], list[Box]]:
    """The complete top-level boxes, and the children of `moov`."""
    size = file.seek(0, os.SEEK_END)
    boxes = [box for box in iterate_boxes(file, 0, size) if box.end <= size]
    return boxes, [child for box in boxes if box.type == b"moov" for child in _list_children(file, box)]


def _list_children(file: IO[bytes], box: Box) -> list[Box]:
    return [child for child in iterate_boxes(file, box.payload_start, box.end) if child.end <= box.end]


def _read_box(file: IO[bytes], box: Box) -> bytes:
    if box.type != b"udta":
        return _build_box(box.type, _read_payload(file, box))
    children = [child for child in _list_children(file, box) if child.type != b"chpl"]
    return _build_box(box.type, b"".join(_build_box(child.type, _read_payload(file, child)) for child in children))


def _read_payload(file: IO[bytes], box: Box) -> bytes:
    file.seek(box.payload_start)
    return file.read(box.end - box.payload_start)


def _build_box(box_type: bytes, payload: bytes) -> bytes:
    return BOX_HEADER.pack(BOX_HEADER.size + len(payload), box_type) + payload
