"""Finds the timed text in the JSON that speech recognizers and platforms export.

A document often has the same speech several times: as one text, as segments and as words. The reader takes the times
from the finest of them, and the spelling and punctuation from the coarsest.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from causalchapter.errors import InputError
from causalchapter.ingest.subtitles.cues import Cue, NotSubtitlesError, make_cue
from causalchapter.ingest.subtitles.rows import (
    END_KEYS,
    START_KEYS,
    TEXT_KEYS,
    TimedRow,
    append_row,
    convert_rows,
    get_text,
    normalize_key,
    parse_time_cell,
)
from causalchapter.text.language import UNSPACED_SCRIPT_PATTERN

#: Lists of competing hypotheses, the best one first.
ALTERNATIVES_KEYS = ("alternatives", "nbest")
#: Lists whose untimed items are parts of one transcript. The items of another list may be different lectures.
PART_KEYS = ("results", "channels", "monologues", "paragraphs", "segments")
MAX_DEPTH = 8
#: The number of leading items of a list that are searched for a row.
MAX_PROBED_ITEMS = 20
#: A larger time is a Unix time, as in a chat log.
MAX_TIME = 1e9
#: A list with less than this fraction of the text is an excerpt, such as the named entities.
MIN_COVERAGE = 0.7
#: Times that are interpolated within a longer row are too inaccurate.
MAX_ROW_CHARACTERS = 300


def parse_json_cues(document: Any) -> list[Cue]:
    try:
        if _is_youtube_document(document):
            return list(_parse_youtube_events(document["events"]))
        if _is_open_edx_document(document):
            columns = zip(document["start"], document["end"], document["text"], strict=True)
            return [make_cue(start_ms / 1000, end_ms / 1000, [text or ""]) for start_ms, end_ms, text in columns]
        if isinstance(document, dict) and document.get("segments") == [] and "text" in document:
            return []  # Whisper recognized no speech.
        if rows := _read_rows(document, "", MAX_DEPTH):
            return convert_rows(rows)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise InputError(f"a damaged transcript: {error!r}") from error
    raise NotSubtitlesError("JSON, but no transcript")


def _is_youtube_document(document: Any) -> bool:
    if not (isinstance(document, dict) and isinstance(document.get("events"), list)):
        return False
    return "wireMagic" in document or any(isinstance(event, dict) and "segs" in event for event in document["events"])


def _is_open_edx_document(document: Any) -> bool:
    return isinstance(document, dict) and all(isinstance(document.get(key), list) for key in ("start", "end", "text"))


def _parse_youtube_events(events: list[dict[str, Any]]) -> Iterator[Cue]:
    for event in events:
        text = "".join(segment.get("utf8", "") for segment in event.get("segs", []))
        if text:
            start_ms = event.get("tStartMs", 0)
            end_ms = start_ms + event.get("dDurationMs", 0)
            yield make_cue(start_ms / 1000, end_ms / 1000, text.splitlines())


def _read_rows(node: Any, key: str, max_depth: int) -> list[TimedRow]:
    """Returns the finest rows in `node`, which is the value of `key`."""
    if max_depth == 0:
        return []
    if isinstance(node, dict):
        cells = _flatten_object(node)
        rows = _read_nested_rows(cells, max_depth)
        return _align_text(get_text(cells), rows) or rows
    if not isinstance(node, list):
        return []
    items = [item for item in node if isinstance(item, dict)]
    if any(_is_row(_flatten_object(item)) for item in items[:MAX_PROBED_ITEMS]):
        rows = _read_row_list(items, max_depth)
    elif key in PART_KEYS or len(items) == 1:
        rows = [row for item in items for row in _read_rows(item, key, max_depth - 1)]
    else:
        return []
    return _remove_repeated_results(rows) if key == "results" else rows


def _read_row_list(items: list[dict[str, Any]], max_depth: int) -> list[TimedRow]:
    rows: list[TimedRow] = []
    for row_number, cells in enumerate(map(_flatten_object, items), 1):
        nested_rows = _read_nested_rows(cells, max_depth)
        if nested_rows and not _has_time(cells):
            rows += _align_text(get_text(cells), nested_rows) or nested_rows
            continue
        row_count = len(rows)
        append_row(rows, cells, f"row {row_number}")
        if nested_rows and len(rows) > row_count:
            rows += _refine_rows([rows.pop()], nested_rows)
    return rows


def _read_nested_rows(cells: dict[str, Any], max_depth: int) -> list[TimedRow]:
    """Combines the lists of rows among the values of `cells`. An error in one matters only if none is usable."""
    candidates = []
    errors = []
    for key, value in cells.items():
        try:
            if isinstance(value, dict | list) and (rows := _read_rows(value, key, max_depth - 1)):
                candidates.append(rows)
        except InputError as error:
            if key != "words" or not _has_time(cells):  # A segment is usable without its words.
                errors.append((key, error))
    for key, nested_error in errors:
        if not candidates or key in PART_KEYS:
            raise nested_error
    if len(candidates) < 2:
        return candidates[0] if candidates else []
    min_length = MIN_COVERAGE * max(map(_count_characters, candidates))
    rows, *finer_candidates = sorted((rows for rows in candidates if _count_characters(rows) >= min_length), key=len)
    for finer_rows in finer_candidates:
        rows = _refine_rows(rows, finer_rows)
    return rows


def _flatten_object(node: dict[str, Any]) -> dict[str, Any]:
    """Normalizes the keys, and merges in the best alternative and nested times."""
    cells = {normalize_key(key): value for key, value in node.items()}
    for key in ALTERNATIVES_KEYS:
        alternatives = cells.pop(key, None)
        if alternatives and isinstance(alternatives, list) and isinstance(alternatives[0], dict):
            cells = {normalize_key(name): value for name, value in alternatives[0].items()} | cells
    # whisper.cpp nests a row's times in an object, and the transformers pipeline in a [start, end] list.
    times = cells.get("timestamps") or cells.get("timestamp")
    if isinstance(times, list):
        times = dict(zip(("start", "end"), times, strict=False))
    return cells | times if isinstance(times, dict) else cells


def _is_row(cells: dict[str, Any]) -> bool:
    return any(isinstance(cells.get(key), str) for key in TEXT_KEYS) and _has_time(cells)


def _has_time(cells: dict[str, Any]) -> bool:
    try:
        time, _ = parse_time_cell(cells, START_KEYS + END_KEYS, "")
    except InputError:
        return False
    return time is not None and time < MAX_TIME


def _remove_repeated_results(rows: list[TimedRow]) -> list[TimedRow]:
    """With diarization, Google Speech repeats all words in its last result."""
    distinct_rows = []
    seen_words = set()
    is_repeated = False
    for row in rows:
        if letters := _normalize_text(row.text):  # A symbol is repeated if the word before it is.
            is_repeated = (row.start, letters) in seen_words
            seen_words.add((row.start, letters))
        if not is_repeated:
            distinct_rows.append(row)
    return distinct_rows


def _refine_rows(coarse_rows: list[TimedRow], fine_rows: list[TimedRow]) -> list[TimedRow]:
    """Returns the text of `coarse_rows` with the times of `fine_rows`, or one of the two if their words differ."""
    if len(fine_rows) > 1 and fine_rows[0].start == fine_rows[-1].start:  # The words have placeholder times.
        return coarse_rows
    if aligned_rows := _align_text(" ".join(row.text for row in coarse_rows), fine_rows):
        return aligned_rows
    coarse_length = _count_characters(coarse_rows)
    is_too_coarse = not coarse_length or coarse_length > MAX_ROW_CHARACTERS * len(coarse_rows)
    return fine_rows if is_too_coarse and _count_characters(fine_rows) >= MIN_COVERAGE * coarse_length else coarse_rows


def _align_text(text: str, rows: list[TimedRow]) -> list[TimedRow]:
    """Distributes `text` over `rows`. Returns [] unless both have the same letters and digits."""
    if not (text and rows):
        return []
    row_texts = [_normalize_text(row.text) for row in rows]
    if "".join(row_texts) != _normalize_text(text):
        return []
    offsets = [offset for offset, character in enumerate(text) if character.isalnum()]
    first_rows: list[TimedRow] = []
    cut_offsets = []
    letter_index = 0
    for row, row_text in zip(rows, row_texts, strict=True):
        if not row_text:
            continue
        cut_offset = _find_word_start(text, offsets[letter_index - 1], offsets[letter_index]) if letter_index else 0
        if cut_offset is None:
            first_rows[-1] = replace(first_rows[-1], end=row.end)
        else:
            first_rows.append(row)
            cut_offsets.append(cut_offset)
        letter_index += len(row_text)
    spans = pairwise([*cut_offsets, len(text)])
    return [replace(row, text=text[start:end].strip()) for row, (start, end) in zip(first_rows, spans, strict=True)]


def _find_word_start(text: str, previous_offset: int, offset: int) -> int | None:
    """Returns where a word starts between two consecutive letters of `text`, or None if they are in one word."""
    space_offset = max(text.rfind(space, previous_offset, offset) for space in " \n")
    if space_offset >= 0:
        return space_offset
    return offset if UNSPACED_SCRIPT_PATTERN.match(text, offset - 1) else None


def _normalize_text(text: str) -> str:
    """Returns one lowercase character for each letter and digit of `text`."""
    return "".join(character.lower()[0] for character in text if character.isalnum())


def _count_characters(rows: list[TimedRow]) -> int:
    return sum(len(row.text) - row.text.count(" ") for row in rows)
