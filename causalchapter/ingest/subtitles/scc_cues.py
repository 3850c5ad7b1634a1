"""Parses Scenarist SCC files, which contain CEA-608 byte pairs, with FFmpeg's decoder."""

import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import av

from causalchapter.errors import InputError
from causalchapter.ingest.subtitles.cues import Cue, make_cue
from causalchapter.text.timestamps import format_hms, parse_timestamp

SCC_HEADER = "Scenarist_SCC V1.0"
SCC_LINE_PATTERN = re.compile(r"(\d\d:[0-5]\d:[0-5]\d)[:;.,](\d\d)((?:\s+[0-9a-fA-F]{4})*)")
#: The decoder emits a caption when it leaves the screen, so the last one needs an "erase displayed memory" command.
ERASE_COMMAND = "942c 942c"
LAST_CAPTION_DURATION_S = 4


def parse_scc_cues(lines: list[str]) -> list[Cue]:
    data = "\n\n".join(_normalize_lines(lines)).encode() + b"\n"
    try:
        with av.open(BytesIO(data), "r", format="scc") as container:
            return list(_decode_cues(container))
    except av.FFmpegError as error:
        raise InputError(f"damaged SCC captions: {error.strerror}") from error


def _normalize_lines(lines: list[str]) -> Iterator[str]:
    """Validates each line, because FFmpeg skips a malformed one silently."""
    yield SCC_HEADER
    last_time_s = 0.0
    for line_number, line in enumerate(map(str.strip, lines), 1):
        if match := SCC_LINE_PATTERN.fullmatch(line):
            last_time_s = max(last_time_s, parse_timestamp(match[1]))
            yield f"{match[1]}:{match[2]}\t{' '.join(match[3].split())}"
        elif line and not line.lower().startswith("scenarist_scc"):
            raise InputError(f"line {line_number}: expected a timecode and hexadecimal words, got {line[:80]!r}")
    yield f"{format_hms(last_time_s + LAST_CAPTION_DURATION_S):0>8}:00\t{ERASE_COMMAND}"


def _decode_cues(container: Any) -> Iterator[Cue]:
    for packet in container.demux():
        if subtitles := packet.stream.codec_context.decode2(packet):
            start_s = subtitles.pts / av.time_base
            text = b"\n".join(subtitle.dialogue for subtitle in subtitles).decode(errors="replace")
            yield make_cue(start_s, start_s + subtitles.end_display_time / 1000, text.replace("\\h", " ").splitlines())
