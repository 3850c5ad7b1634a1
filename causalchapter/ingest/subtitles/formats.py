"""Parses a subtitle file of any format into cues. The format is detected by content, as suffixes are often wrong."""

import re
from collections.abc import Callable
from dataclasses import replace

import pysubs2

from causalchapter.errors import InputError
from causalchapter.ingest.subtitles.cues import (
    CONSOLE_PATTERN,
    TIMING_PATTERN,
    Cue,
    NonSpeechTrackError,
    NotSubtitlesError,
    make_cue,
    parse_console_cues,
    parse_cues,
)
from causalchapter.ingest.subtitles.json_cues import parse_json_cues
from causalchapter.ingest.subtitles.rows import parse_table_cues
from causalchapter.ingest.subtitles.scc_cues import parse_scc_cues
from causalchapter.ingest.subtitles.tokens import join_tokens
from causalchapter.ingest.subtitles.xml_cues import parse_xml_cues
from causalchapter.text.decoding import decode_lines
from causalchapter.text.parsers import parse_json, parse_xml
from causalchapter.text.timestamps import MAX_HOURS, format_hms

#: A JSON or XML document that fails to parse is a malformed transcript if it matches this, and another type otherwise.
TRANSCRIPT_SIGNATURE_PATTERN = re.compile(r'"(?:segments|tStartMs|start)"\s*:|<(?:tt|timedtext|transcript)[\s>:]')
MAX_TIME_S = MAX_HOURS * 3600
#: Editors write 99:59:59 for "never": as the start of a hidden cue, or as the end of an open-ended one.
NEVER_S = 99 * 3600 + 59 * 60
#: A cue that ends after MAX_TIME_S is open-ended if it lasts longer than this.
MAX_CUE_DURATION_S = 3600
OPEN_ENDED_DURATION_S = 5
#: This bounds the memory for lines and XML tags. An SRT with 48 hours of one-word cues has 1.8 million lines.
MAX_ITEM_COUNT = 2_000_000


def read_cues(data: bytes) -> list[Cue]:
    """Returns the distinct cues in time order.

    Raises NotSubtitlesError for a file of another type, and InputError for malformed subtitles.
    """
    try:
        lines = decode_lines(data)
    except InputError as error:
        raise NotSubtitlesError(str(error)) from None
    if len(lines) > MAX_ITEM_COUNT or data.count(b"<") > MAX_ITEM_COUNT:
        raise NotSubtitlesError(f"more lines or tags than the limit of {MAX_ITEM_COUNT:,} for captions")
    cues = join_tokens([cue for cue in _parse_any_format(lines) if cue.lines])
    cues = _apply_time_limit(sorted(dict.fromkeys(cues), key=lambda cue: cue.start_s))
    times = {time_s for cue in cues for time_s in (cue.start_s, cue.end_s)}
    if times == {0} or (len(times) == 1 and len(cues) > 1):
        raise InputError(f"the cues have no times: all start and end at {format_hms(cues[0].start_s)}")
    return cues


def _apply_time_limit(cues: list[Cue]) -> list[Cue]:
    """Drops hidden cues and shortens open-ended ones. Raises InputError if any other cue exceeds MAX_TIME_S."""
    limited_cues = []
    for cue in [cue for cue in cues if cue.start_s < NEVER_S] or cues:
        is_open_ended = cue.end_s > MAX_TIME_S and cue.end_s - cue.start_s > MAX_CUE_DURATION_S
        end_s = cue.start_s + OPEN_ENDED_DURATION_S if is_open_ended else cue.end_s
        if end_s > MAX_TIME_S:
            raise InputError(f"longer than the limit of {MAX_HOURS} hours: a cue ends at {end_s:.0f} s")
        limited_cues.append(replace(cue, end_s=end_s) if is_open_ended else cue)
    return limited_cues


def _parse_any_format(lines: list[str]) -> list[Cue]:
    head = [line.strip()[:200].lower() for line in lines[:200] if line.strip()]
    if not head or head[0].startswith("webvtt") or any(map(TIMING_PATTERN.match, head)):
        cues = parse_cues(lines)
        if cues and "#xywh=" in "".join(cues[0].lines):
            raise NonSpeechTrackError("a track of thumbnails, not of speech")
        return cues
    if any(map(CONSOLE_PATTERN.match, head)):
        return parse_console_cues(lines)
    if head[0].startswith("scenarist_scc"):
        return parse_scc_cues(lines)
    if "[script info]" in head or "[events]" in head:
        return _parse_with_pysubs2(lines, "ass")
    if head[0].startswith("<sami"):
        return _parse_with_pysubs2(lines, "sami")
    if head[0].startswith("<"):
        return parse_xml_cues(_parse_document(lines, parse_xml))
    if head[0].startswith(("{", "[")):
        return parse_json_cues(_parse_document(lines, parse_json))
    table_cues = parse_table_cues(lines)
    return parse_cues(lines) if table_cues is None else table_cues


def _parse_document[Document](lines: list[str], parse: Callable[[list[str]], Document]) -> Document:
    try:
        return parse(lines)
    except InputError as error:
        if any(map(TRANSCRIPT_SIGNATURE_PATTERN.search, lines)):
            raise
        raise NotSubtitlesError(f"no captions found: {error}") from error


def _parse_with_pysubs2(lines: list[str], format_name: str) -> list[Cue]:
    try:
        events = pysubs2.SSAFile.from_string("\n".join(lines), format_name)
        return [
            make_cue(event.start / 1000, event.end / 1000, event.plaintext.splitlines(), event.name, event.style)
            for event in events
            if event.is_text
        ]
    except InputError:
        raise
    except Exception as error:  # pysubs2 propagates arbitrary exceptions from its parsers.
        raise InputError(f"damaged {format_name.upper()} captions: {error!r}") from error
