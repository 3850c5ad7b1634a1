"""Lists the boxes of an MP4 or QuickTime file (ISO 14496-12, section 4.2), which FFmpeg does not expose."""

import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

BOX_HEADER = struct.Struct(">I4s")


class Box(NamedTuple):
    type: bytes
    #: File offsets. `end` is as declared, so in a truncated file it may be past the end.
    start: int
    payload_start: int
    end: int


def iterate_boxes(file: IO[bytes], start: int, end: int) -> Iterator[Box]:
    """The consecutive boxes between the offsets `start` and `end`, up to the first invalid header."""
    while start + BOX_HEADER.size <= end:
        file.seek(start)
        size, box_type = BOX_HEADER.unpack(file.read(BOX_HEADER.size))
        if size == 1:
            size = int.from_bytes(file.read(8))
        elif size == 0:
            size = end - start
        box = Box(box_type, start, file.tell(), start + size)
        if box.end < box.payload_start or not any(box_type):
            return
        yield box
        start = box.end
