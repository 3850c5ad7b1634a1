"""Reads what the index holds of one lecture: its row in the review list, and the text of its chapters."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from causalchapter.errors import DamagedFileError
from causalchapter.records.chapter import Chapter, compute_lecture_confidence
from causalchapter.records.report import FAILED, Report
from causalchapter.records.slide import Slide
from causalchapter.records.transcript import Unit, get_chapter_slices
from causalchapter.search.inflection import list_word_forms
from causalchapter.search.query import insert_token_separators
from causalchapter.store.hashing import hash_values
from causalchapter.store.output import REPORT_CODEC, OutputStore, Result, parse_chapters_table
from causalchapter.text.language import get_primary_subtag

LISTED_TITLE_COUNT = 4
SLIDE_LINE_SEPARATOR = "\t"

#: A lecture's row in the review list. Without readable chapters, it has only `id` and `damage`; or, if the lecture
#: failed, `id`, `course`, `error` and `state`.
ListEntry = dict[str, Any]


class ChapterRow(NamedTuple):
    start_s: float
    #: The start times of the lines of `said`, and of those of `shown`, as two lists in JSON.
    starts: str
    title: str
    #: One line for each sentence, then the summary and the caption.
    said: str
    #: One line for each slide.
    shown: str

    @property
    def text_hash(self) -> str:
        """Covers the text that the chapter's embedding depends on."""
        return hash_values(self.title, self.said or self.shown)


@dataclass(frozen=True)
class LectureDocument:
    entry: ListEntry
    language: str | None = None
    chapter_rows: list[ChapterRow] = field(default_factory=list)
    word_forms: list[tuple[str, str, str]] = field(default_factory=list)


def read_document(store: OutputStore, key: str, include_text: bool) -> LectureDocument | None:
    """None for a lecture that has been deleted or ignored, or that a job is committing for the first time."""
    row = store.try_read_table("videos", key, lambda table: REPORT_CODEC.from_table(table)[0])
    failure = row if row and row.status == FAILED else None
    try:
        report, chapters = store.read_table("chapters", key, parse_chapters_table)
    except FileNotFoundError:
        if failure and not failure.is_ignored:
            entry = {"id": failure.video_id, "course": failure.course, "error": failure.error, "state": FAILED}
            return LectureDocument(entry)
        return _create_damaged_document(key, row) if row and not failure else None
    except DamagedFileError:
        return _create_damaged_document(key, row)

    result = Result(report, chapters, store.edits.load(report))
    edited_chapters = result.edited_chapters
    entry = _create_entry(result, edited_chapters, failure)
    language = get_primary_subtag(report.language)
    if not include_text:
        return LectureDocument(entry, language)
    units, damage = read_transcript_or_damage(store, report.video_id)
    rows = _create_chapter_rows(edited_chapters, units, store.read_slides(report.video_id))
    text = " ".join(f"{row.title} {row.said} {row.shown}" for row in rows)
    entry["damage"] = damage or entry["damage"]
    return LectureDocument(entry, language, rows, list_word_forms(text, language))


def read_transcript_or_damage(store: OutputStore, video_id: str) -> tuple[list[Unit], str | None]:
    try:
        return store.read_transcript(video_id), None
    except (FileNotFoundError, DamagedFileError):
        return [], _describe_damage("transcripts", hash_values(video_id))


def _describe_damage(dataset: str, key: str) -> str:
    return f"{dataset}/{key}.parquet is missing or damaged; run the job again to repair it"


def _create_damaged_document(key: str, row: Report | None) -> LectureDocument:
    return LectureDocument({"id": row.video_id if row else key, "damage": _describe_damage("chapters", key)})


def _create_entry(result: Result, chapters: list[Chapter], failure: Report | None) -> ListEntry:
    return {
        "id": result.report.video_id,
        "content_id": result.report.content_id,
        "course": result.report.course,
        "duration_s": result.report.duration_s,
        "chapters": len(chapters),
        "titles": [chapter.title for chapter in chapters[:LISTED_TITLE_COUNT] if chapter.title],
        "untitled_count": sum(not chapter.title for chapter in chapters),
        "flags": [flag for chapter in chapters for flag in chapter.review_flags],
        "confidence": round(compute_lecture_confidence(result.predicted_chapters), 3),
        "state": result.edit.state,
        "author": result.edit.author,
        "warning": result.report.warning,
        "error": failure.error if failure and not failure.is_ignored else None,
        "damage": result.edit.damage,
    }


def _create_chapter_rows(chapters: list[Chapter], units: list[Unit], slides: list[Slide]) -> list[ChapterRow]:
    """A slide belongs to the chapter that holds its midpoint, as a sentence does."""
    slide_units = [
        Unit(slide.start_s, slide.end_s, _join_slide_lines(slide.text)) for slide in slides if slide.text.strip()
    ]
    starts = [chapter.start_s for chapter in chapters]
    slices = zip(chapters, get_chapter_slices(units, starts), get_chapter_slices(slide_units, starts), strict=True)
    rows = []
    for chapter, unit_slice, slide_slice in slices:
        said = [(unit.start_s, unit.text) for unit in units[unit_slice]]
        said += [(chapter.start_s, text) for text in (chapter.summary, chapter.caption) if text]
        shown = slide_units[slide_slice]
        row = ChapterRow(
            chapter.start_s,
            json.dumps([[start_s for start_s, _ in said], [unit.start_s for unit in shown]]),
            insert_token_separators(chapter.title or ""),
            "\n".join(insert_token_separators(text) for _, text in said),
            "\n".join(unit.text for unit in shown),
        )
        rows.append(row)
    return rows


def _join_slide_lines(text: str) -> str:
    return SLIDE_LINE_SEPARATOR.join(map(insert_token_separators, text.splitlines()))
