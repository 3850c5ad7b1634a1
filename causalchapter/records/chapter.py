"""Chapters, and the links between them."""

from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

#: The values of `title_source` for titles that no model wrote.
EXISTING = "existing"
EDITED = "edited"
#: The values for titles that come from a slide or the transcript, or that name a wait, an opening or a closing.
SLIDE = "slide"
KEY_PHRASE = "key_phrase"
SILENCE = "silence"
OPENING = "opening"
CLOSING = "closing"
#: A chapter starts wherever speech begins after this long without any. Film clips and blackboard work are shorter.
MIN_BREAK_S = 240.0
#: A longer lecture with only one chapter has a confidence of 0.
MAX_SINGLE_CHAPTER_S = 600.0
#: The values of `review_flags`, each with its explanation for an editor.
REVIEW_FLAG_DESCRIPTIONS = {
    "uncertain_start": "The topic may not change here.",
    "fallback_title": "The title is a phrase from the transcript, because the model wrote no usable one.",
}


@dataclass(frozen=True)
class Link:
    """An earlier chapter that CSSE selected, with its support (equation 7)."""

    chapter: int
    support: float


@dataclass(frozen=True)
class ChapterMarker:
    """A chapter as a recording's container stores it."""

    start_s: float
    title: str | None


@dataclass(frozen=True)
class Chapter:
    start_s: float
    end_s: float
    #: The probability that a chapter starts near `start_s`.
    confidence: float = 1.0
    title: str | None = None
    draft_title: str | None = None
    #: Where the title came from: "second_pass", "draft", "retry", or a constant above.
    title_source: str | None = None
    builds_on: list[Link] = field(default_factory=list)
    #: The baseline: the support of an unrelated title that is substituted for the nearest earlier chapter's.
    chance_support: float | None = None
    #: A summary of its speech, written with --summaries.
    summary: str | None = None
    #: A description of its frames, written by the `caption` command.
    caption: str | None = None
    #: The indices of the earlier chapters that a student needs. None if they were not estimated.
    prerequisites: list[int] | None = None
    #: Why an editor should check this chapter: keys of REVIEW_FLAG_DESCRIPTIONS.
    review_flags: list[str] = field(default_factory=list)

    @property
    def context_title(self) -> str:
        """The title that represents this chapter in the prompts of later chapters."""
        return self.draft_title or self.title or ""


def compute_lecture_confidence(chapters: list[Chapter]) -> float:
    """Returns the mean confidence of the boundaries, times the fraction of titles that are not key phrase fallbacks."""
    if len(chapters) > 1:
        boundary_confidence = fmean(chapter.confidence for chapter in chapters[1:])
    else:
        boundary_confidence = 1.0 if chapters[0].end_s <= MAX_SINGLE_CHAPTER_S else 0.0
    title_confidence = fmean(chapter.title_source != KEY_PHRASE for chapter in chapters)
    return boundary_confidence * title_confidence


def build_chapters(starts: list[float], duration_s: float) -> list[Chapter]:
    return [Chapter(start_s, end_s) for start_s, end_s in pairwise([*starts, duration_s])]


def pad_to_start(chapters: list[Chapter]) -> list[Chapter]:
    """Prepends an untitled chapter if the first one starts after 0."""
    if chapters and chapters[0].start_s > 0:
        return [Chapter(0, chapters[0].start_s), *chapters]
    return chapters
