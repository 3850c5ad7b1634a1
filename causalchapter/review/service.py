"""The operations that the review page performs on an OUTPUT, independent of HTTP."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from typing import Any

from causalchapter.errors import InputError
from causalchapter.records.chapter import REVIEW_FLAG_DESCRIPTIONS, ChapterMarker
from causalchapter.records.edit import Edit
from causalchapter.records.report import FAILED
from causalchapter.review import listing
from causalchapter.review.indexer import BackgroundIndexer
from causalchapter.review.listing import ListFilter
from causalchapter.review.media import MediaService
from causalchapter.review.presence import PresenceRegistry, Tab
from causalchapter.review.saving import EditRequest, save_edit
from causalchapter.review.title_suggester import TitleSuggester
from causalchapter.search.database import IndexResetError
from causalchapter.search.documents import ListEntry, read_transcript_or_damage
from causalchapter.search.index import SearchIndex
from causalchapter.search.searcher import Searcher
from causalchapter.store.edits import round_markers, validate_markers
from causalchapter.store.hashing import hash_values
from causalchapter.store.identity import get_content_keys
from causalchapter.store.output import REPORT_CODEC, OutputStore, Result
from causalchapter.titling.headings import list_chapter_headings

#: A request waits this long for changes in the store. After that it is answered from what the index has.
LIST_SYNC_TIMEOUT_S = 0.4
SEARCH_SYNC_TIMEOUT_S = 0.1
MAX_HEADING_TITLE_COUNT = 4
CHAPTER_FIELDS = ("start_s", "title", "confidence", "summary", "prerequisites", "review_flags")

JsonObject = dict[str, Any]


class ReviewService(AbstractContextManager["ReviewService"]):
    def __init__(self, store: OutputStore, suggester: TitleSuggester) -> None:
        self.media = MediaService(store)
        self._store = store
        self._suggester = suggester
        self._presence = PresenceRegistry()
        self._index = SearchIndex(store, falls_back_to_memory=True)
        self._searcher = Searcher(self._index)
        # transformers cannot load two models at once, and an engine serves one caller.
        self._model_lock = threading.Lock()
        self._indexer = BackgroundIndexer(self._searcher, self._model_lock)
        self._indexer.start()

    def __exit__(self, *_: object) -> None:
        self._indexer.stop()
        self._index.close()

    def list_lectures(self, tab: Tab, list_filter: ListFilter, offset: int, limit: int) -> JsonObject:
        self._indexer.request_sync(LIST_SYNC_TIMEOUT_S)
        entries = self._list_entries()
        selected = listing.select_entries(entries, list_filter)
        viewers = self._presence.list_viewers(tab)
        return {
            "lectures": [entry | {"viewers": viewers.get(entry["id"], [])} for entry in selected[offset:][:limit]],
            "match_count": len(selected),
            "state_counts": listing.count_states(listing.select_course(entries, list_filter.course)),
            "courses": self._list_courses(),
        }

    def search_chapters(self, query: str, course: str, offset: int, limit: int) -> JsonObject:
        self._indexer.request_sync(SEARCH_SYNC_TIMEOUT_S)
        self._indexer.request_model()
        use_embeddings = self._searcher.vector_index.is_loaded
        is_complete = self._query_index(lambda: self._indexer.is_complete)
        hits = self._query_index(lambda: self._searcher.find_hits(query, limit, course or None, use_embeddings, offset))
        return {
            "hits": list(map(asdict, hits)),
            "has_more": hits.has_more,
            "notices": hits.notices,
            "courses": self._list_courses(),
            "indexing": not is_complete or (not hits and self._indexer.is_syncing),
            "index_error": self._indexer.error,
        }

    def get_lecture(self, video_id: str) -> JsonObject:
        result = self._store.read_result(video_id)
        units, transcript_damage = read_transcript_or_damage(self._store, video_id)
        slides = self._store.read_slides(video_id)
        return {
            **{name: getattr(result.report, name) for name in ("course", "duration_s", "language", "warning")},
            "id": video_id,
            "content_key": get_content_keys(result.report)[0],
            "error": self._read_latest_error(video_id),
            "has_media": result.report.media is not None,
            "has_picture": self.media.has_picture(result.report),
            "sentences": [(unit.start_s, unit.text, round(unit.boundary_score, 3)) for unit in units],
            "slides": [{"start_s": slide.start_s, "heading": slide.heading} for slide in slides],
            "transcript_damage": transcript_damage,
            "flag_descriptions": REVIEW_FLAG_DESCRIPTIONS,
            **_serialize_edit(result),
        }

    def save_edit(self, video_id: str, request: EditRequest, author: str) -> JsonObject:
        result, merged_edit = save_edit(self._store, video_id, request, author)
        self._indexer.sync_lecture(video_id)
        merge = {"is_merged": merged_edit is not None, "merged_author": merged_edit and merged_edit.author}
        return _serialize_edit(result) | merge

    def list_revisions(self, video_id: str) -> JsonObject:
        """The latest first, and the model's chapters last. `chapters` are those that a revision results in."""
        result = self._store.read_result(video_id)
        edits = [*self._store.edits.list_history(result.report), Edit(video_id)]
        revisions = [
            {
                **{name: getattr(edit, name) for name in ("author", "saved", "state")},
                "chapters": round_markers(edit.chapters or result.predicted_chapters),
            }
            for edit in edits
        ]
        return {"revisions": revisions}

    def update_presence(self, tab: Tab, video_id: str | None) -> JsonObject:
        self._presence.set_lecture(tab, video_id)
        return {"viewers": self._presence.list_viewers(tab).get(video_id or "", [])}

    def claim_next_lecture(self, tab: Tab, list_filter: ListFilter, skipped_ids: list[str]) -> JsonObject:
        """The first lecture in the list that awaits review, and that nobody else has open."""
        entries = listing.select_entries(self._list_entries(), list_filter)
        excluded_ids = set(skipped_ids)
        video_ids = (entry["id"] for entry in entries if listing.is_pending(entry) and entry["id"] not in excluded_ids)
        return {"id": self._presence.claim_first_free(tab, video_ids)}

    def list_heading_titles(self, video_id: str, markers: list[ChapterMarker], index: int) -> JsonObject:
        """The slide headings that could title chapter `index`. Those that are shown for longest come first."""
        chapters = self._read_draft(video_id, markers, index).edited_chapters
        headings = list_chapter_headings(self._store.read_slides(video_id), chapters)[index]
        used_titles = {chapter.title.casefold() for chapter in chapters if chapter.title}
        texts = [heading.text for heading in sorted(headings, key=lambda heading: -heading.share)]
        return {"titles": [text for text in texts if text.casefold() not in used_titles][:MAX_HEADING_TITLE_COUNT]}

    def suggest_titles(
        self, video_id: str, markers: list[ChapterMarker], index: int, rejected_titles: list[str]
    ) -> JsonObject:
        result = self._read_draft(video_id, markers, index)
        units = self._store.read_transcript(video_id)
        slides = self._store.read_slides(video_id)
        chapters = result.edited_chapters
        with self._model_lock:
            titles = self._suggester.suggest_titles(result.report, chapters, units, slides, index, rejected_titles)
        return {"titles": titles}

    def _read_draft(self, video_id: str, markers: list[ChapterMarker], index: int) -> Result:
        """The lecture as a page shows it, with `markers` that may not be saved yet."""
        result = self._store.read_result(video_id)
        validate_markers(markers, result.report.duration_s or 0)
        if not 0 <= index < len(markers):
            raise InputError(f"index {index} is not among the {len(markers)} chapters")
        return replace(result, edit=Edit(video_id, markers))

    def _list_entries(self) -> list[ListEntry]:
        return listing.normalize_entries(self._query_index(self._index.list_lectures))

    def _list_courses(self) -> list[str]:
        return self._query_index(lambda: listing.list_courses(self._index))

    def _read_latest_error(self, video_id: str) -> str | None:
        """The cause if the last run failed, and so left the earlier chapters."""
        reports = self._store.try_read_table("videos", hash_values(video_id), REPORT_CODEC.from_table) or []
        return next((report.error for report in reports if report.status == FAILED and not report.is_ignored), None)

    def _query_index(self, query: Callable[[], Any]) -> Any:
        try:
            return query()
        except IndexResetError:
            self._indexer.sync_lectures()
            return query()


def _serialize_edit(result: Result) -> JsonObject:
    chapters = [{name: getattr(chapter, name) for name in CHAPTER_FIELDS} for chapter in result.edited_chapters]
    fields = {name: getattr(result.edit, name) for name in ("revision", "state", "author")}
    return {"chapters": chapters, **fields, "edit_damage": result.edit.damage}
