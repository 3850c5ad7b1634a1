"""The Cue record, and parsers for the line-based formats: WebVTT, SRT, SBV and Whisper's console output.

The first three consist of blocks of a timing line and text. One parser here handles all three, because the parsers on
PyPI either leak cue ids and comments into the text or lose the text that follows a stray blank line.
"""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from causalchapter.errors import InputError
from causalchapter.text.timestamps import TIMESTAMP_PATTERN, parse_timestamp

TIMING_PATTERN = re.compile(
    rf"\s*({TIMESTAMP_PATTERN})(?:\s*[-–—]{{1,2}}>\s*|\s*,\s*(?={TIMESTAMP_PATTERN}\s*$))({TIMESTAMP_PATTERN})(?!\d)"
)
MALFORMED_TIMING_PATTERN = re.compile(r"\s*-?\d+:\S*\s*-->")
CONSOLE_PATTERN = re.compile(rf"\s*\[({TIMESTAMP_PATTERN})\s*-->\s*({TIMESTAMP_PATTERN})\](.*)")
#: The line breaks of HTML, SubViewer and MicroDVD. "|" counts only after CJK text: elsewhere it may be mathematics.
LINE_BREAK_PATTERN = re.compile(r"(?i:<br\s?/?>)|\[br\]|(?<=[\u3000-\u9fff])\|")
#: Includes the ANSI color codes that whisper.cpp prints.
NON_PRINTING_PATTERN = re.compile(
    "\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff\ud800-\udfff]"
)
HEADER_FIELD_PATTERN = re.compile(r"X-TIMESTAMP-MAP=|(?:Kind|Language):")
MPEGTS_PATTERN = re.compile(r"MPEGTS:(\d{1,12})")
LOCAL_TIME_PATTERN = re.compile(rf"LOCAL:({TIMESTAMP_PATTERN})")
MPEGTS_TICKS_PER_S = 90_000
MPEGTS_MODULUS = 2**33
COMMENT_PATTERN = re.compile(r"NOTE(\s|$)|(STYLE|REGION)\s*$")
VOICE_TAG_PATTERN = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")
#: An ASS override block starts with a tag and its argument, unlike LaTeX such as "{\alpha}".
ASS_OVERRIDE_PATTERN = (
    r"\{\\(?:(?:an?|[biuspq]|k[fo]?|fs(?:c[xy]|p)?|f[ra][xyz]?|fe|[xy]?(?:bord|shad)|be|blur)-?\d"
    r"|(?:pos|move|org|fade?|i?clip|t)\(|(?:\d?[ca]|alpha)&?H[0-9a-f]|fn|(?:[biusr]|\d?c|rDefault)(?=[\\}]))[^{}]*\}"
)
#: html.unescape alone also decodes entities without a semicolon, as in "p&notq".
ENTITY_PATTERN = re.compile(r"&(?:#\d{1,7};?|#[xX][0-9a-fA-F]{1,6};?|\w{1,32};|(?:amp|nbsp|quot|[lg]t)\b)")
#: Matches only the tags that the formats define: in a lecture, "x < y and y > 0" is speech.
MARKUP_PATTERN = re.compile(
    r"<rt>[^<]*</rt>|</?(?:[biusvc]|ruby|rt|lang|font|span)(?:\.[^\s<>]*)?\s?/?>"
    rf"|<(?:v|lang|font|span)[.\s][^<>]*>|<{TIMESTAMP_PATTERN}>|{ASS_OVERRIDE_PATTERN}",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Cue:
    start_s: float
    end_s: float
    lines: tuple[str, ...]
    speaker: str = ""
    #: The style or language, in formats that can contain several.
    track: str = ""
    #: The 1-based number of the cue's timing line in the file.
    line_number: int = field(default=0, compare=False)
    #: The number of spaces before the text in the file.
    indent: int = field(default=0, compare=False)
    #: Distinguishes cues that have the same text and different markup. It is 0 for a cue without markup.
    markup_hash: int = field(default=0, compare=False)


class NotSubtitlesError(InputError):
    """The file is of another type, such as a platform's metadata."""


class NonSpeechTrackError(NotSubtitlesError):
    """The file is timed text, but contains chapters or thumbnails."""


def make_cue(
    start_s: float, end_s: float, lines: Iterable[str], speaker: str = "", track: str = "", line_number: int = 0
) -> Cue:
    """Strips the markup from `lines`, drops the empty ones, and clamps the times to 0 <= start_s <= end_s."""
    raw_lines = list(lines)
    plain_lines = tuple(filter(None, map(_strip_markup, raw_lines)))
    raw_text = "\n".join(raw_lines)
    indent = len(raw_text) - len(raw_text.lstrip(" "))
    markup_hash = hash(raw_text) if MARKUP_PATTERN.search(raw_text) else 0
    start_s = max(0, start_s)
    end_s = max(start_s, end_s)
    return Cue(round(start_s, 3), round(end_s, 3), plain_lines, speaker, track, line_number, indent, markup_hash)


def _strip_markup(line: str) -> str:
    """Strips the markup of every format, because converters leave one format's markup in another."""
    line = LINE_BREAK_PATTERN.sub(" ", line)
    line = ENTITY_PATTERN.sub(lambda match: html.unescape(match[0]), MARKUP_PATTERN.sub("", line))
    line = NON_PRINTING_PATTERN.sub("", line)
    return " ".join(line.split())


def parse_console_cues(lines: list[str]) -> list[Cue]:
    matches = filter(None, map(CONSOLE_PATTERN.match, lines))
    return [make_cue(parse_timestamp(match[1]), parse_timestamp(match[2]), [match[3]]) for match in matches]


def parse_cues(lines: list[str]) -> list[Cue]:
    """Parses WebVTT, SRT or SBV, without cue ids, comments or markup."""
    body_lines, offsets_s = _remove_headers(lines)
    blocks = list(_split_blocks(body_lines))
    has_overflow = _has_millisecond_overflow([time for _, timing, _ in blocks for time in timing.groups()])
    cues = []
    for line_number, timing, body in blocks:
        start_s, end_s = (offsets_s[line_number - 1] + _parse_cue_time(time, has_overflow) for time in timing.groups())
        voice_tag = VOICE_TAG_PATTERN.search(" ".join(body))
        cues.append(make_cue(start_s, end_s, body, voice_tag[1] if voice_tag else "", line_number=line_number))
    if not cues:
        first_line = next(filter(str.strip, lines), "").lstrip()
        if first_line and not first_line.upper().startswith("WEBVTT"):
            raise NotSubtitlesError("no captions found, in any format that can be read")
    return [cue for cue in cues if cue.lines]


def _remove_headers(lines: list[str]) -> tuple[list[str], list[float]]:
    """Blanks the WebVTT headers, of which concatenated HLS segments have one each.

    Also returns each line's time offset: that of its segment's X-TIMESTAMP-MAP, relative to the first (RFC 8216, 3.5).
    """
    body_lines = []
    offsets_s = []
    first_map = None
    offset_s = 0.0
    is_header = False
    for index, line in enumerate(lines):
        text = line.strip().lstrip("\ufeff")
        starts_block = index == 0 or not lines[index - 1].strip()
        is_signature = text == "WEBVTT" or (starts_block and text.startswith(("WEBVTT ", "WEBVTT\t")))
        is_field = (is_header or text.startswith("X-")) and bool(HEADER_FIELD_PATTERN.match(text))
        is_header = is_signature or is_field
        if is_field and (ticks := MPEGTS_PATTERN.search(text)) and (local_time := LOCAL_TIME_PATTERN.search(text)):
            timestamp_map = (int(ticks[1]), parse_timestamp(local_time[1]))
            first_map = first_map or timestamp_map
            tick_count = timestamp_map[0] - first_map[0]
            if tick_count < -MPEGTS_MODULUS / 2:
                tick_count += MPEGTS_MODULUS
            offset_s = tick_count / MPEGTS_TICKS_PER_S - (timestamp_map[1] - first_map[1])
        body_lines.append("" if is_header else line)
        offsets_s.append(offset_s)
    return body_lines, offsets_s


def _has_millisecond_overflow(times: list[str]) -> bool:
    """Whether the writer rounds 999.5 ms up to ",1000" without a carry, as opposed to writing four decimals."""
    fractions = {time.replace(",", ".").partition(".")[2] for time in times}
    return {fraction for fraction in fractions if len(fraction) > 3} == {"1000"}


def _parse_cue_time(text: str, has_overflow: bool) -> float:
    if has_overflow and text.endswith((",1000", ".1000")):
        return parse_timestamp(text[:-5]) + 1
    return parse_timestamp(text)


def _split_blocks(lines: list[str]) -> Iterator[tuple[int, re.Match[str], list[str]]]:
    """Yields the line number and the match of each timing line, with the text lines of its cue."""
    timings = _find_timing_lines(lines)
    if not timings:
        return
    first_index, first_timing = timings[0]
    has_ids = ">" in first_timing[0]  # SBV, whose timing lines have no arrow, has no cue ids.
    has_numeric_ids = has_ids and _ends_with_number(lines[:first_index])
    end_indices = [index for index, _ in timings[1:]] + [len(lines)]
    for (index, timing), end_index in zip(timings, end_indices, strict=True):
        body = [line.rstrip() for line in lines[index + 1 : end_index]]
        if has_ids and end_index < len(lines):
            body = _remove_next_cue_id(body, has_numeric_ids)
        yield index + 1, timing, _remove_comments(body)


def _find_timing_lines(lines: list[str]) -> list[tuple[int, re.Match[str]]]:
    timings = []
    for index, line in enumerate(lines):
        if timing := TIMING_PATTERN.match(line):
            timings.append((index, timing))
        elif MALFORMED_TIMING_PATTERN.match(line):
            raise InputError(f"line {index + 1}: cannot read the cue times in {line.strip()[:80]!r}")
    return timings


def _ends_with_number(header: list[str]) -> bool:
    """Whether the first cue has a numeric id, as all cues of an SRT file do."""
    last_line = next(filter(str.strip, reversed(header)), "")
    return last_line.strip().isdigit()


def _remove_next_cue_id(body: list[str], has_numeric_ids: bool) -> list[str]:
    last_index = max((index for index, line in enumerate(body) if line), default=-1)
    is_numeric_id = has_numeric_ids and last_index >= 0 and body[last_index].strip().isdigit()
    precedes_timing_line = last_index == len(body) - 1
    follows_blank_line = last_index > 0 and not body[last_index - 1]
    if is_numeric_id or (precedes_timing_line and follows_blank_line):
        return body[:last_index]
    return body


def _remove_comments(body: list[str]) -> list[str]:
    """Returns the non-blank lines of `body` that are outside NOTE, STYLE and REGION blocks."""
    text_lines = []
    for group_index, (has_text, group) in enumerate(groupby(body, key=bool)):
        if has_text:
            paragraph = list(group)
            # A cue's first line may begin with NOTE. A comment always follows a blank line.
            if group_index == 0 or not COMMENT_PATTERN.match(paragraph[0].lstrip()):
                text_lines += paragraph
    return text_lines
