"""A search's results, and the choice of the time and the text that each one shows."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

from causalchapter.search.documents import SLIDE_LINE_SEPARATOR, ChapterRow
from causalchapter.search.query import MATCH_END, MATCH_START, Query

#: Matches this close to a sentence show that its topic is discussed, and not only mentioned.
NEARBY_S = 120
#: A hit at a chapter's start quotes its first sentence only if that begins within this time.
MAX_QUOTE_DELAY_S = 10
MAX_QUOTED_SLIDE_LINE_COUNT = 3
MATCH_PATTERN = re.compile(f"{MATCH_START}(.*?){MATCH_END}", re.DOTALL)
LINE_BREAK_PATTERN = re.compile(f"[\n{SLIDE_LINE_SEPARATOR}]")

#: What matched. For "title", "name" and "meaning", the time is the chapter's start.
HitSource = Literal["speech", "slide", "title", "name", "meaning"]


@dataclass(frozen=True)
class Hit:
    video_id: str
    chapter: int
    title: str | None
    start_s: float
    #: The time to seek to.
    time_s: float
    #: What is said or shown at `time_s`, and the start and end offsets of the matches in it.
    text: str
    matches: list[tuple[int, int]]
    score: float
    source: HitSource = "speech"


class HitList(list[Hit]):
    """One page of results."""

    def __init__(self, hits: Iterable[Hit] = (), has_more: bool = False, notices: Iterable[str] = ()) -> None:
        super().__init__(hits)
        self.has_more = has_more
        #: Sentences for the user, about a part of the query or of the archive that was not searched.
        self.notices = list(notices)
        #: False if some lectures have not been indexed yet.
        self.is_complete = True


class MatchQuality(NamedTuple):
    """How well one sentence, slide or title matches a query."""

    phrase_count: int = 0
    #: Of the distinct matching words, so that long words count for more.
    character_count: int = 0


class Passage(NamedTuple):
    source: HitSource
    time_s: float
    marked_text: str
    quality: MatchQuality


def select_passage(row: ChapterRow, query: Query) -> Passage:
    """`row` has markers around its matches. Of equally good passages, the title is preferred, and then speech."""
    sentence_starts, slide_starts = json.loads(row.starts)
    sentences = _split_marked_lines(row.said)
    passages = [
        _select_line("speech", sentences, sentence_starts, query),
        _select_line("slide", _split_marked_lines(row.shown), slide_starts, query),
    ]
    best = max(passages, key=lambda passage: passage.quality)
    title_quality = _measure_match(row.title, query)
    if title_quality >= best.quality:
        # The chapter is about the query from its start. A summary or a caption has that time too.
        opening = (
            sentence
            for sentence, start_s in zip(sentences, sentence_starts, strict=False)
            if start_s <= row.start_s + MAX_QUOTE_DELAY_S
        )
        source: HitSource = "title" if title_quality.character_count else "meaning"
        return Passage(source, row.start_s, next(opening, ""), title_quality)
    if best.source == "slide":
        lines = [line for line in best.marked_text.split(SLIDE_LINE_SEPARATOR) if MATCH_START in line]
        best = best._replace(marked_text=" · ".join(lines[:MAX_QUOTED_SLIDE_LINE_COUNT]))
    return best._replace(time_s=max(row.start_s, best.time_s))


def remove_markers(marked_text: str) -> str:
    return marked_text.replace(MATCH_START, "").replace(MATCH_END, "")


def extract_matches(marked_text: str) -> tuple[str, list[tuple[int, int]]]:
    """The text without markers, and the start and end offsets of its matches."""
    parts = MATCH_PATTERN.split(marked_text)
    offsets = list(accumulate(map(len, parts)))
    return "".join(parts), list(zip(offsets[::2], offsets[1::2], strict=False))


def _split_marked_lines(marked_text: str) -> list[str]:
    """A match that continues into the next line becomes one match in each."""
    replacement = rf"{MATCH_END}\g<0>{MATCH_START}"
    return MATCH_PATTERN.sub(lambda match: LINE_BREAK_PATTERN.sub(replacement, match[0]), marked_text).split("\n")


def _measure_match(marked_text: str, query: Query) -> MatchQuality:
    phrase_count = sum(1 for pattern in query.phrase_patterns if pattern.search(remove_markers(marked_text)))
    return MatchQuality(phrase_count, sum(map(len, set(MATCH_PATTERN.findall(marked_text.lower())))))


def _select_line(source: HitSource, lines: list[str], start_times: list[float], query: Query) -> Passage:
    """The line that matches well and is close to other lines that do."""
    qualities = {index: _measure_match(line, query) for index, line in enumerate(lines) if MATCH_START in line}
    if not qualities:
        return Passage(source, 0, "", MatchQuality())
    best_quality = max(qualities.values())
    indices = [index for index, quality in qualities.items() if quality.phrase_count == best_quality.phrase_count]
    starts = np.array([start_times[index] for index in indices])
    weights = np.array([qualities[index].character_count for index in indices])
    densities = [
        weight * weights @ np.exp(-abs(starts - start_s) / NEARBY_S)
        for start_s, weight in zip(starts, weights, strict=True)
    ]
    best_index = indices[int(np.argmax(densities))]
    return Passage(source, start_times[best_index], lines[best_index], best_quality)
