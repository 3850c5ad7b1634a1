"""Replaces the chapters in an MP3's ID3v2 tag. FFmpeg would rewrite the other frames, and drop those unknown to it."""

import shutil
import struct
from collections.abc import Iterator
from typing import IO

from causalchapter.errors import InputError
from causalchapter.export.cues import Cue
from causalchapter.ingest.media.truncation import decode_synchsafe

HEADER_SIZE = 10
#: A table of contents counts its entries in one byte.
MAX_CHAPTER_COUNT = 255
UNSYNCHRONIZED_FLAG = 0x80
EXTENDED_HEADER_FLAG = 0x40
FOOTER_FLAG = 0x10
#: Version 2.2, which iTunes wrote, has no chapters. These of its frames have an equivalent in version 2.3.
VERSION_2_FRAME_IDS = dict(
    pair.split(b":")
    for pair in (
        b"TT1:TIT1 TT2:TIT2 TT3:TIT3 TP1:TPE1 TP2:TPE2 TP3:TPE3 TAL:TALB TYE:TYER TDA:TDAT TRK:TRCK TPA:TPOS TCO:TCON "
        b"TCM:TCOM TCR:TCOP TPB:TPUB TLA:TLAN TEN:TENC TSS:TSSE TXX:TXXX WXX:WXXX COM:COMM ULT:USLT PIC:APIC"
    ).split()
)


def copy_with_chapters(source: IO[bytes], target: IO[bytes], cues: list[Cue]) -> list[str]:
    """Returns the changes that the copy needed."""
    if len(cues) > MAX_CHAPTER_COUNT:
        raise InputError(f"{len(cues)} chapters exceed the limit of {MAX_CHAPTER_COUNT} for an MP3")
    version, body = _read_tag(source)
    frames = []
    dropped_ids = []
    for frame_id, flags, payload in _parse_frames(version, body):
        if version == 2:
            if frame_id not in VERSION_2_FRAME_IDS:
                dropped_ids.append(frame_id.decode())
                continue
            frame_id = VERSION_2_FRAME_IDS[frame_id]
            if frame_id == b"APIC":  # A MIME type replaces the three-letter image format.
                payload = payload[:1] + b"image/%s\0" % payload[1:4].lower().replace(b"jpg", b"jpeg") + payload[4:]
        if frame_id not in (b"CHAP", b"CTOC"):
            frames.append(_build_frame(version, frame_id, payload, flags))
    body = b"".join([*frames, *_build_chapter_frames(version, cues)])
    target.write(b"ID3" + bytes([max(3, version), 0, 0]) + _encode_synchsafe(len(body)) + body)
    shutil.copyfileobj(source, target)
    return [f"the ID3 frames {', '.join(dropped_ids)} were left out"] if dropped_ids else []


def _read_tag(file: IO[bytes]) -> tuple[int, bytes]:
    """The tag's major version and its frames. Leaves the file's position after the tag."""
    file.seek(0)
    header = file.read(HEADER_SIZE)
    if not header.startswith(b"ID3"):
        file.seek(0)
        return 3, b""
    version, flags = header[3], header[5]
    body = file.read(decode_synchsafe(header[6:]))
    if version == 4 and flags & FOOTER_FLAG:
        file.read(HEADER_SIZE)
    if version < 4 and flags & UNSYNCHRONIZED_FLAG:  # In version 2.4, each frame has its own flag.
        body = body.replace(b"\xff\x00", b"\xff")
    if flags & EXTENDED_HEADER_FLAG:
        body = body[decode_synchsafe(body[:4]) if version == 4 else 4 + int.from_bytes(body[:4]) :]
    return version, body


def _parse_frames(version: int, body: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Each frame's id, flags and payload."""
    field_size, header_size = (3, 6) if version == 2 else (4, HEADER_SIZE)
    offset = 0
    while any(header := body[offset : offset + header_size]):  # Zeros are padding.
        frame_id, size_field = header[:field_size], header[field_size : 2 * field_size]
        size = decode_synchsafe(size_field) if version == 4 else int.from_bytes(size_field)
        offset += header_size + size
        if offset > len(body) or not frame_id.strip().isalnum():
            raise InputError("its ID3 tag is corrupt; save its tags again in a tag editor")
        yield frame_id, header[2 * field_size :], body[offset - size : offset]


def _build_chapter_frames(version: int, cues: list[Cue]) -> Iterator[bytes]:
    """As in the ID3v2 Chapter Frame Addendum."""
    element_ids = [b"ch%d\0" % index for index in range(len(cues))]
    # The flags mark the table as top-level and ordered.
    yield _build_frame(version, b"CTOC", b"toc\0" + bytes([0b11, len(cues)]) + b"".join(element_ids))
    for element_id, cue in zip(element_ids, cues, strict=True):
        # Byte offsets of -1 are unused. Encoding 1 is UTF-16 with a byte order mark.
        times = struct.pack(">IIii", round(1000 * cue.start_s), round(1000 * cue.end_s), -1, -1)
        title = _build_frame(version, b"TIT2", b"\1" + cue.text.encode("utf-16"))
        yield _build_frame(version, b"CHAP", element_id + times + title)


def _build_frame(version: int, frame_id: bytes, payload: bytes, flags: bytes = b"") -> bytes:
    size_field = _encode_synchsafe(len(payload)) if version == 4 else len(payload).to_bytes(4)
    return frame_id + size_field + (flags or bytes(2)) + payload


def _encode_synchsafe(value: int) -> bytes:
    return bytes(value >> shift & 0x7F for shift in (21, 14, 7, 0))
