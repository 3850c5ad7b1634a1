"""Flags the chapters that an editor is most likely to change."""

from dataclasses import replace

from causalchapter.records.chapter import KEY_PHRASE, Chapter
from causalchapter.segmenter.decoding import interpolate_threshold

#: A start is uncertain below these confidences, in a short and in a long video.
MIN_SHORT_VIDEO_CONFIDENCE = 0.4
MIN_LONG_VIDEO_CONFIDENCE = 0.5
#: Flags that cover much of a lecture guide nobody, so at most one start in this many is flagged.
CHAPTERS_PER_UNCERTAIN_START = 3


def add_review_flags(chapters: list[Chapter]) -> list[Chapter]:
    """Returns `chapters`, with their `review_flags` replaced."""
    min_confidence = interpolate_threshold(chapters[-1].end_s, MIN_SHORT_VIDEO_CONFIDENCE, MIN_LONG_VIDEO_CONFIDENCE)
    by_confidence = sorted(range(len(chapters)), key=lambda index: chapters[index].confidence)
    least_confident = set(by_confidence[: len(chapters) // CHAPTERS_PER_UNCERTAIN_START])
    flagged_chapters = []
    for index, chapter in enumerate(chapters):
        conditions = {
            "uncertain_start": index in least_confident and chapter.confidence < min_confidence,
            "fallback_title": chapter.title_source == KEY_PHRASE,
        }
        flagged_chapters.append(replace(chapter, review_flags=[flag for flag, holds in conditions.items() if holds]))
    return flagged_chapters
