"""Turns the answers for a lecture's windows into consecutive chapters that obey the settings."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field, replace

import numpy as np
from pydantic import TypeAdapter, ValidationError

from causalchapter.outline.windows import Window
from causalchapter.records.chapter import Chapter, build_chapters
from causalchapter.records.transcript import Transcript, Unit
from causalchapter.segmenter.decoding import PEAK_RADIUS_S, find_resumptions
from causalchapter.text.reasoning import REASONING_PATTERN

NUMBERING_PATTERN = re.compile(r"^(?:chapter \d+\s*[:.-]|\d{1,2}[.)])\s+", re.IGNORECASE)
#: Anything longer is a sentence, and not a title.
MAX_TITLE_LENGTH = 120


class InvalidOutlineError(Exception):
    pass


@dataclass(frozen=True)
class AnswerChapter:
    line: int
    title: str
    summary: str | None = None
    prerequisites: list[int] | None = None


ANSWER_ADAPTER = TypeAdapter(list[AnswerChapter])


@dataclass(frozen=True)
class OutlineEntry:
    start_s: float
    title: str | None = None
    summary: str | None = None
    #: A time within each prerequisite. Unlike an index, it stays valid when chapters are merged.
    prerequisite_times: list[float] = field(default_factory=list)


def parse_window(answer: dict[str, object], window: Window) -> list[OutlineEntry]:
    """The entries that start in the range that `window` owns."""
    try:
        chapters = ANSWER_ADAPTER.validate_python(answer.get("chapters"))
    except ValidationError:
        raise InvalidOutlineError("the answer is not a list of chapters") from None
    numbers = [chapter.line for chapter in chapters]
    if not numbers or numbers != sorted(set(numbers)) or numbers[0] < 0 or numbers[-1] > len(window.lines):
        raise InvalidOutlineError(f"its line numbers are not ascending from 1 to {len(window.lines)}")

    starts = [window.start_s, *(window.lines[number - 1].start_s for number in numbers[1:])]
    midpoints = [(start_s + end_s) / 2 for start_s, end_s in zip(starts, [*starts[1:], window.end_s], strict=True)]
    entries = []
    for index, chapter in enumerate(chapters):
        prerequisite_times = [midpoints[number - 1] for number in chapter.prerequisites or [] if 1 <= number <= index]
        is_continuation = index == 0 and window.owned_start_s > 0
        if not is_continuation and window.owned_start_s <= starts[index] < window.owned_end_s:
            entries.append(OutlineEntry(starts[index], chapter.title, chapter.summary, prerequisite_times))
    return entries


def merge_short_entries(entries: list[OutlineEntry], duration_s: float, min_length_s: float) -> list[OutlineEntry]:
    """Joins each chapter under `min_length_s` to a neighbor, whose title then covers both."""
    entries = [replace(entries[0], start_s=0.0), *entries[1:]]
    while len(entries) > 1:
        lengths = np.diff([*(entry.start_s for entry in entries), duration_s])
        shortest = int(lengths.argmin())
        if lengths[shortest] >= min_length_s:
            break
        del entries[shortest]
        entries[0] = replace(entries[0], start_s=0.0)
    return entries


def fit_count(
    entries: list[OutlineEntry], count: int, predicted: list[Chapter], transcript: Transcript, min_length_s: float
) -> list[OutlineEntry]:
    """Drops the least supported boundaries, or adds the `predicted` ones, untitled, until there are `count` entries."""
    entries = list(entries)
    while len(entries) > count:
        support = _sum_nearby_scores(transcript.units, [entry.start_s for entry in entries[1:]])
        del entries[1 + int(support.argmin())]
    for chapter in sorted(predicted[1:], key=lambda chapter: -chapter.confidence):
        if len(entries) < count and all(abs(chapter.start_s - entry.start_s) >= min_length_s for entry in entries):
            entries.append(OutlineEntry(chapter.start_s))
    return sorted(entries, key=lambda entry: entry.start_s)


def add_resumptions(entries: list[OutlineEntry], transcript: Transcript, min_length_s: float) -> list[OutlineEntry]:
    """Starts a chapter wherever speech begins after a break, which the LLM cannot see."""
    for index in find_resumptions(transcript.units):
        time_s = transcript.units[index].start_s
        cut_times = [*(entry.start_s for entry in entries), transcript.duration_s]
        if min(abs(time_s - cut_time) for cut_time in cut_times) < min_length_s:
            continue
        if index == 0:
            entries = [OutlineEntry(0.0), replace(entries[0], start_s=time_s), *entries[1:]]
        else:
            entries = sorted([*entries, OutlineEntry(time_s)], key=lambda entry: entry.start_s)
    return entries


def create_chapters(entries: list[OutlineEntry], transcript: Transcript) -> list[Chapter]:
    """The titles are drafts, which the titler has yet to accept."""
    starts = [entry.start_s for entry in entries]
    confidences = [1.0, *_sum_nearby_scores(transcript.units, starts[1:]).clip(0, 1).tolist()]
    chapters = []
    for index, (chapter, entry) in enumerate(zip(build_chapters(starts, transcript.duration_s), entries, strict=True)):
        indices = {bisect_right(starts, time_s) - 1 for time_s in entry.prerequisite_times}
        chapters.append(
            replace(
                chapter,
                confidence=confidences[index],
                draft_title=clean_title(entry.title),
                summary=" ".join((entry.summary or "").split()) or None,
                prerequisites=sorted(earlier for earlier in indices if 0 <= earlier < index),
            )
        )
    return chapters


def clean_title(title: object) -> str | None:
    """Without the numbering, quotes and emphasis that models add. None if nothing usable is left."""
    if not isinstance(title, str):
        return None
    text = NUMBERING_PATTERN.sub("", " ".join(REASONING_PATTERN.sub("", title).split()).strip("*` ").lstrip("# "))
    if len(text) > 1 and text[0] in '"“' and text[-1] in '"”' and not re.search('["“”]', text[1:-1]):
        text = text[1:-1]
    text = "".join(filter(str.isprintable, text)).rstrip(" ,:;")
    return text if any(map(str.isalpha, text)) and len(text) <= MAX_TITLE_LENGTH else None


def _sum_nearby_scores(units: list[Unit], times: list[float]) -> np.ndarray:
    """For each of `times`, the sum of the boundary scores within PEAK_RADIUS_S."""
    starts = np.array([unit.start_s for unit in units])
    sums = np.concatenate([[0], np.cumsum([unit.boundary_score for unit in units])])
    first_indices = starts.searchsorted(np.array(times) - PEAK_RADIUS_S, "left")
    stop_indices = starts.searchsorted(np.array(times) + PEAK_RADIUS_S, "right")
    return sums[stop_indices] - sums[first_indices]
