"""Selects the slide headings that could title each chapter."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from causalchapter.records.chapter import Chapter
from causalchapter.records.slide import Slide

#: Marks a later slide on the same topic, as in "Caches (cont.)" and "Caches (2/3)".
CONTINUATION_PATTERN = re.compile(
    r"[\s,:–—-]*(?:\((?:cont[\w'’.]*|forts\w*\.?|suite|\d+(?: ?(?:/|of) ?\d+)?|[IV]+)\)"
    r"|\b(?:continued|cont['’.]+d?\.?))$",
    re.IGNORECASE,
)
NUMBERING_PATTERN = re.compile(r"^(?:\d{1,2}(?:\.\d{1,2})+\.?|\d{1,2}[.):]|[IVX]+\.)\s+")
#: A heading of only these words, with any numbers, names no topic.
GENERIC_WORDS_PATTERN = re.compile(
    r"(?:(?:an?|another|any|more|some|the|for|of|our|your?|today(?:['’]s)?|last|next|this|time|week|class|lecture|slide"
    r"|example|outline|agenda|overview|contents?|table|plan|roadmap|question|answer|solution|exercise|problem|quiz|demo"
    r"|definition|theorem|proof|lemma|note|reference|thank|attention|break|part|section|step|goal|objective|learning"
    r"|summary|review|recap"
    r"|beispiel|gliederung|inhalt|übersicht|fragen?|aufgabe|ejemplo|índice|pregunta|exemple|sommaire|esempio|exemplo"
    r"|例子?|目录|[IVX]+)s?\b|[\W\d_])*",
    re.IGNORECASE,
)
#: A deck's first slide names the whole lecture.
COVER_PATTERN = re.compile(r"\b(?:lecture|vorlesung) #?\d+\b", re.IGNORECASE)
#: A heading that is shown in more chapters than this, or in all of them, belongs to the lecture.
MAX_CHAPTERS_OF_HEADING = 2
#: A slide that is shown for less of a chapter belongs to its neighbor, or was skipped over.
MIN_SHOWN_S = 5.0
MAX_HEADING_WORDS = 12


@dataclass(frozen=True)
class Heading:
    text: str
    #: The fraction of the chapter in which it is shown.
    share: float


def list_chapter_headings(slides: Sequence[Slide], chapters: Sequence[Chapter]) -> list[list[Heading]]:
    """For each chapter, its distinct and specific headings, in the order in which they first appear."""
    texts = [_clean_heading(slide.heading or "") for slide in slides]
    spellings = {text.casefold(): text for text in reversed(texts)}
    seconds_by_chapter = []
    for chapter in chapters:
        seconds: dict[str, float] = {}
        for slide, text in zip(slides, texts, strict=True):
            shown_s = min(slide.end_s, chapter.end_s) - max(slide.start_s, chapter.start_s)
            if text and shown_s > 0:
                seconds[text.casefold()] = seconds.get(text.casefold(), 0) + shown_s
        min_shown_s = min(MIN_SHOWN_S, (chapter.end_s - chapter.start_s) / 2)
        seconds_by_chapter.append({key: shown_s for key, shown_s in seconds.items() if shown_s >= min_shown_s})

    chapter_counts = Counter(key for seconds in seconds_by_chapter for key in seconds)
    max_count = max(1, min(MAX_CHAPTERS_OF_HEADING, len(chapters) - 1))
    return [
        [
            Heading(spellings[key], shown_s / (chapter.end_s - chapter.start_s))
            for key, shown_s in seconds.items()
            if chapter_counts[key] <= max_count
        ]
        for chapter, seconds in zip(chapters, seconds_by_chapter, strict=True)
    ]


def _clean_heading(heading: str) -> str:
    """Empty if `heading` cannot be a title."""
    text = CONTINUATION_PATTERN.sub("", NUMBERING_PATTERN.sub("", " ".join(heading.split()))).rstrip(" .…:,;!")
    is_unspecific = GENERIC_WORDS_PATTERN.fullmatch(text) or COVER_PATTERN.search(text)
    return "" if is_unspecific or len(text.split()) > MAX_HEADING_WORDS else text
