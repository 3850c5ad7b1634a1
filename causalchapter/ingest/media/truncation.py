"""Finds the evidence of truncation that is in a file's bytes. FFmpeg adjusts the duration to the bytes that remain."""

import os
import re
from typing import IO

from causalchapter.errors import InputError
from causalchapter.ingest.media.mp4_boxes import iterate_boxes

HEADER_BYTES = 4096
BLOCK_BYTES = 1 << 16
#: A file that lacks a smaller fraction of its length counts as complete.
MAX_MISSING_FRACTION = 0.02
#: Muxers pad with at most this many zeros.
MAX_PADDING_BYTES = 4096
#: The number of blocks that are read to confirm that a file ends with zeros.
ZERO_SAMPLE_COUNT = 16
MP4_PADDING_TYPES = (b"free", b"skip")
#: A program that writes to a pipe declares a size of about 2 GiB or 4 GiB.
PLACEHOLDER_SIZES = (range(0x7EFF0000, 0x80010000), range(0xFFFF0000, 0x100010000))
#: The EBML header, and then a segment with a size of seven bytes.
MATROSKA_SEGMENT_PATTERN = re.compile(rb"\x1a\x45\xdf\xa3.{1,64}?\x18\x53\x80\x67\x01(.{7})", re.DOTALL)
ASF_HEADER_GUID = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
ASF_FILE_PROPERTIES_GUID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
OGG_PAGE_HEADER_BYTES = 27
#: The header in an MP3's first frame that counts the frames.
MP3_LENGTH_HEADER_PATTERN = re.compile(rb"(?:Xing|Info)\0\0\0[\x01-\x0f]|VBRI\0\x01")


def check_declared_size(file: IO[bytes]) -> None:
    """Raises InputError if the file is shorter than its container declares."""
    size = file.seek(0, os.SEEK_END)
    declared_size = _read_declared_size(file, size)
    if declared_size - size > max(MAX_PADDING_BYTES, MAX_MISSING_FRACTION * declared_size):
        raise InputError(f"truncated: it claims {declared_size:,} bytes but has {size:,}")
    if _read_range(file, 0, 4) == b"OggS" and _ends_within_ogg_page(file, size):
        raise InputError("truncated: its last page is incomplete")


def check_zero_padding(file: IO[bytes]) -> None:
    """Raises InputError if the file ends with zeros, as a preallocated copy does while it is in progress."""
    size = file.seek(0, os.SEEK_END)
    padding_size = max(MAX_PADDING_BYTES, int(MAX_MISSING_FRACTION * size))
    if size <= padding_size:
        return
    offsets = range(size - padding_size, size, max(BLOCK_BYTES, padding_size // ZERO_SAMPLE_COUNT))
    if any(any(_read_range(file, offset, BLOCK_BYTES)) for offset in reversed(offsets)):
        return
    # Padding that the container declares is not missing data.
    last_box = max(iterate_boxes(file, 0, size), key=lambda box: box.start, default=None)
    if not (last_box and last_box.type in MP4_PADDING_TYPES and last_box.end == size):
        raise InputError(f"truncated: at least its last {padding_size:,} bytes are zeros; is it still being copied?")


def has_mp3_length_header(file: IO[bytes]) -> bool:
    """Without that header, FFmpeg estimates the duration from the first frames' bit rate."""
    tag_header = _read_range(file, 0, 10)
    tag_size = decode_synchsafe(tag_header[6:]) if tag_header.startswith(b"ID3") else 0
    return bool(MP3_LENGTH_HEADER_PATTERN.search(_read_range(file, tag_size, HEADER_BYTES)))


def decode_synchsafe(data: bytes) -> int:
    """ID3 stores sizes with seven bits in each byte."""
    return sum(byte << 7 * index for index, byte in enumerate(reversed(data)))


def _read_declared_size(file: IO[bytes], size: int) -> int:
    """Returns 0 if the size is unknown."""
    header = _read_range(file, 0, HEADER_BYTES)
    if header[4:8] == b"ftyp":
        return max((box.end for box in iterate_boxes(file, 0, size) if box.type in (b"mdat", b"moov")), default=0)
    if match := MATROSKA_SEGMENT_PATTERN.match(header):
        declared_size = int.from_bytes(match[1])
        return 0 if declared_size == (1 << 56) - 1 else declared_size
    if header.startswith(ASF_HEADER_GUID):
        properties = header.partition(ASF_FILE_PROPERTIES_GUID)[2]
        is_broadcast = int.from_bytes(properties[72:73]) & 1
        return 0 if is_broadcast else int.from_bytes(properties[24:32], "little")
    if header.startswith(b"RF64"):
        declared_size = int.from_bytes(header[20:28], "little", signed=True)
    elif header.startswith(b"FORM"):
        declared_size = int.from_bytes(header[4:8])
    else:
        declared_size = 0
        # An AVI of more than 1 GiB consists of several RIFF chunks.
        while declared_size < size and (chunk_header := _read_range(file, declared_size, 8)).startswith(b"RIFF"):
            declared_size += 8 + int.from_bytes(chunk_header[4:], "little")
    return 0 if any(declared_size in sizes for sizes in PLACEHOLDER_SIZES) else declared_size


def _ends_within_ogg_page(file: IO[bytes], size: int) -> bool:
    tail = _read_range(file, max(0, size - BLOCK_BYTES), BLOCK_BYTES)
    page = tail[tail.rfind(b"OggS\0") :]
    segment_count = int.from_bytes(page[OGG_PAGE_HEADER_BYTES - 1 : OGG_PAGE_HEADER_BYTES])
    segment_sizes = page[OGG_PAGE_HEADER_BYTES : OGG_PAGE_HEADER_BYTES + segment_count]
    return page.startswith(b"OggS") and len(page) < OGG_PAGE_HEADER_BYTES + segment_count + sum(segment_sizes)


def _read_range(file: IO[bytes], offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)
