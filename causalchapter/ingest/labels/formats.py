"""Parsers for the structured formats of chapter labels."""

import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

from causalchapter.errors import InputError
from causalchapter.ingest.labels.chapter_lists import parse_description
from causalchapter.ingest.labels.label import Label, make_label
from causalchapter.ingest.subtitles.cues import parse_cues
from causalchapter.records.chapter import ChapterMarker
from causalchapter.text.parsers import parse_json
from causalchapter.text.timestamps import format_hms

MAX_START_S = 1e7


def parse_info_json(lines: list[str]) -> list[Label]:
    info = parse_json(lines)
    try:
        labels = [
            make_label(float(chapter["start_time"]), chapter.get("title"), f"chapter {number}")
            for number, chapter in enumerate(info.get("chapters") or [], 1)
        ]
        return labels or parse_description((info.get("description") or "").splitlines())
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"not a yt-dlp info file: {error!r}") from error


def parse_webvtt(lines: list[str]) -> list[Label]:
    return [make_label(cue.start_s, " ".join(cue.lines), f"line {cue.line_number}") for cue in parse_cues(lines)]


def parse_ffmetadata(lines: list[str]) -> list[Label]:
    fields_by_location: dict[str, dict[str, str]] = {}
    fields: dict[str, str] = {}
    for line_number, line in _join_continuation_lines(lines):
        if line.startswith("["):
            fields = {}
            if line.strip().upper() == "[CHAPTER]":
                fields_by_location[f"line {line_number}"] = fields
        elif not line.startswith((";", "#")):
            key, _, escaped_value = line.partition("=")
            fields.setdefault(key.strip().lower(), re.sub(r"\\(.)", r"\1", escaped_value))
    return [_parse_ffmetadata_chapter(fields, location) for location, fields in fields_by_location.items()]


def _join_continuation_lines(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Yields (line_number, line). An odd number of trailing backslashes joins a line with the next."""
    numbered_lines = enumerate(lines, 1)
    for line_number, line in numbered_lines:
        while (len(line) - len(line.rstrip("\\"))) % 2:
            _, next_line = next(numbered_lines, (0, ""))
            line = f"{line[:-1]} {next_line}"
        yield line_number, line


def _parse_ffmetadata_chapter(fields: dict[str, str], location: str) -> Label:
    try:
        time_base = Fraction(*map(int, fields.get("timebase", "1/1000000000").split("/")))
        start_s = float(int(fields["start"]) * time_base)
    except (KeyError, ValueError, TypeError, ArithmeticError) as error:
        raise InputError(f"{location}: this chapter has no valid START and TIMEBASE") from error
    return make_label(start_s, fields.get("title"), location)


def convert_markers(markers: list[ChapterMarker]) -> list[Label]:
    return [make_label(marker.start_s, marker.title, f"chapter {number}") for number, marker in enumerate(markers, 1)]


def validate_labels(labels: list[Label], duration_s: float | None = None) -> None:
    for label in labels:
        if not 0 <= label.start_s < MAX_START_S:
            raise InputError(f"{label.location}: {label.start_s} is not a time")
        if duration_s is not None and label.start_s >= duration_s:
            raise InputError(f"{label.location}: {format_hms(label.start_s)} is past the end, {format_hms(duration_s)}")
    for previous, label in pairwise(labels):
        if label.start_s <= previous.start_s:
            raise InputError(
                f"{label.location}: {format_hms(label.start_s)} is out of order, after {format_hms(previous.start_s)}"
            )
