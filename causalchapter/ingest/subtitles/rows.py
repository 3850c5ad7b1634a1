"""Converts the rows of a JSON transcript or a table into cues, by one table of keys."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import median
from typing import Any

from causalchapter.errors import InputError
from causalchapter.ingest.subtitles.cues import Cue, make_cue
from causalchapter.text.parsers import parse_table
from causalchapter.text.timestamps import TIMESTAMP_PATTERN, parse_timestamp

#: Keys are lowercase, without separators, and in order of preference.
TEXT_KEYS = ("punctuatedword", "text", "word", "content", "transcript", "caption", "body", "display", "value")
START_KEYS = ("start", "starts", "starttime", "startoffset", "startms", "from", "offset", "time", "ts")
END_KEYS = ("end", "ends", "endtime", "endoffset", "endms", "to", "endts", "resultendtime", "resultendoffset")
DURATION_KEYS = ("duration", "dur", "durationms", "captionduration")
SPEAKER_KEYS = ("speaker", "speakerdisplayname")
#: These keys also name the columns of unrelated data, so they do not identify a table as a transcript.
GENERIC_KEYS = {"body", "display", "value", "offset", "time", "ts"}
#: Times without a unit are in milliseconds if the median row exceeds both limits, which is implausible in seconds.
MAX_DURATION_S = 100
MAX_S_PER_CHARACTER = 2
#: The speech rate assumed for a row without an end time.
CHARACTERS_PER_S = 15
ISO_DURATION_PATTERN = re.compile(r"PT(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?")
#: whisper.cpp always quotes the text. Depending on its version it escapes a quotation mark as "", as \" or not at all.
WHISPER_CPP_ROW_PATTERN = re.compile(r'(\d+), ?(\d+), ?(?:([\d?]*),)?"(.*)"\s*')


@dataclass(frozen=True, slots=True)
class TimedRow:
    #: In seconds if `has_unit` is set. Otherwise in the file's unit: seconds or milliseconds.
    start: float
    end: float | None
    text: str
    speaker: str = ""
    has_unit: bool = False


@lru_cache(maxsize=1024)
def normalize_key(key: str) -> str:
    return re.sub(r"[\W_]+", "", key.casefold())


def get_text(cells: Mapping[str, Any]) -> str:
    return next((str(cells[key]) for key in TEXT_KEYS if isinstance(cells.get(key), str | int | float)), "")


def parse_table_cues(lines: list[str]) -> list[Cue] | None:
    """Returns None if `lines` have no header with a text column and a start column."""
    records = _parse_whisper_cpp_table(lines) or parse_table(lines, _has_cue_columns)
    if records is None:
        return None
    rows: list[TimedRow] = []
    for line_number, record in records:
        append_row(rows, {normalize_key(key): cell for key, cell in record.items()}, f"line {line_number}")
    return convert_rows(rows)


def _has_cue_columns(columns: list[str]) -> bool:
    keys = set(map(normalize_key, columns)) - GENERIC_KEYS
    return not keys.isdisjoint(TEXT_KEYS) and not keys.isdisjoint(START_KEYS)


def _parse_whisper_cpp_table(lines: list[str]) -> Iterable[tuple[int, dict[str, str]]]:
    """Returns no rows for any other table."""
    if lines[0].strip() not in ("start,end,text", "start,end,speaker,text"):
        return []
    records = []
    for line_number, line in enumerate(lines[1:], 2):
        if match := WHISPER_CPP_ROW_PATTERN.fullmatch(line):
            start, end, speaker, text = match.groups("")
            has_backslash_escapes = '\\"' in text and re.fullmatch(r'(?:[^"\\]|\\["\\])*', text)
            text = re.sub(r"\\(.)", r"\1", text) if has_backslash_escapes else text.replace('""', '"')
            records.append((line_number, {"start": start, "end": end, "speaker": speaker, "text": text}))
        elif line.strip():
            return []
    return records


def append_row(rows: list[TimedRow], cells: Mapping[str, Any], location: str) -> None:
    """Appends the row that `cells` describe to `rows`. `location` is for error messages, as in "line 4"."""
    text = get_text(cells)
    start, start_has_unit = parse_time_cell(cells, START_KEYS, location)
    end, end_has_unit = parse_time_cell(cells, END_KEYS, location)
    duration, _ = parse_time_cell(cells, DURATION_KEYS, location)
    previous_end = (rows[-1].end or rows[-1].start) if rows else 0
    if start is None and end is None:
        if not text.strip():
            return
        if not rows:
            raise InputError(f"{location}: has no start time")
        # WhisperX writes numerals without times, and Amazon Transcribe punctuation.
        is_punctuation = not text.strip(".,;:?!。、，？！ ")
        if is_punctuation and len(rows[-1].text) < 1000:
            rows[-1] = replace(rows[-1], text=rows[-1].text + text.strip())
        else:
            indent = " " if rows[-1].text.startswith(" ") else ""
            rows.append(replace(rows[-1], start=previous_end, end=previous_end, text=indent + text.strip()))
        return
    if start is None:  # Google Speech omits a start of 0, and gives a result only an end.
        start = previous_end
    if end is None and duration:
        end = start + duration
    speaker = next((str(cells[key]) for key in SPEAKER_KEYS if cells.get(key)), "")
    rows.append(TimedRow(start, end, text, speaker, start_has_unit or end_has_unit))


def parse_time_cell(cells: Mapping[str, Any], keys: tuple[str, ...], location: str) -> tuple[float | None, bool]:
    """Parses the first of `keys` that has a value. Also returns whether the time is known to be in seconds."""
    key = next((key for key in keys if cells.get(key) not in (None, "")), None)
    if key is None:
        return None, False
    time, has_unit = _parse_time(cells[key], location)
    return (time / 1000, True) if key.endswith("ms") and not has_unit else (time, has_unit)


def _parse_time(value: Any, location: str) -> tuple[float, bool]:
    if isinstance(value, int | float) and math.isfinite(value):
        return value, False
    if isinstance(value, dict) and value.keys() <= {"seconds", "nanos"}:  # A protobuf Duration.
        seconds, nanos = (_parse_time(value.get(key, 0), location)[0] for key in ("seconds", "nanos"))
        return seconds + nanos / 1e9, True
    text = str(value).strip()
    if re.fullmatch(TIMESTAMP_PATTERN, text):
        return parse_timestamp(text), True
    if match := ISO_DURATION_PATTERN.fullmatch(text):
        return parse_timestamp(":".join(match.groups("0"))), True
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text):
        raise InputError(f"{location}: {text!r} may hold a decimal comma or thousands; save times as plain numbers")
    if re.fullmatch(r"\d{1,30}([.,]\d*)?([eE][+-]?\d\d?)?s?", text):
        return float(text.removesuffix("s").replace(",", ".")), text.endswith("s")
    raise InputError(f"{location}: {text[:40]!r} is not a time")


def convert_rows(rows: list[TimedRow]) -> list[Cue]:
    if not rows:
        return []
    # A row without an end lasts until the next row starts.
    next_starts = [row.start for row in rows[1:] + rows[-1:]]
    durations = [
        (next_start if row.end is None else row.end) - row.start
        for row, next_start in zip(rows, next_starts, strict=True)
    ]
    time_unit_s = 0.001 if _is_in_milliseconds(rows, durations) else 1

    cues = []
    for row, duration in zip(rows, durations, strict=True):
        start_s = row.start * time_unit_s
        duration_s = duration * time_unit_s
        if row.end is None:  # The interval to the next row may include a silence, and is 0 for the last row.
            estimated_speech_s = len(row.text) / CHARACTERS_PER_S
            duration_s = min(duration_s, 2 * estimated_speech_s + 2) or estimated_speech_s
        cues.append(make_cue(start_s, start_s + duration_s, row.text.splitlines(), row.speaker))
    return cues


def _is_in_milliseconds(rows: list[TimedRow], durations: list[float]) -> bool:
    if any(row.has_unit or row.start % 1 for row in rows):
        return False
    median_duration = median([duration for duration in durations if duration > 0] or [0])
    return median_duration >= max(MAX_DURATION_S, MAX_S_PER_CHARACTER * median(len(row.text) for row in rows))
