"""Saves a page's edit, merged with whatever others have saved since the page loaded it."""

from dataclasses import dataclass, replace
from typing import Literal

from causalchapter.records.chapter import ChapterMarker
from causalchapter.records.edit import Edit
from causalchapter.store.edit_merge import MergeConflict, merge_markers
from causalchapter.store.edits import ConflictError, round_markers, validate_markers
from causalchapter.store.identity import get_content_keys
from causalchapter.store.output import OutputStore, Result

#: An attempt fails only if another save has succeeded meanwhile.
MAX_SAVE_ATTEMPTS = 20


class ContentChangedError(ConflictError):
    """The lecture's id now has other content than the page loaded, so the edit must not be saved under it."""


class MergeConflictError(ConflictError):
    def __init__(self, latest: Result, conflicts: list[MergeConflict]) -> None:
        super().__init__(f"{latest.edit.author or 'someone else'} has changed the same chapters")
        self.details = {"conflicts": conflicts, "author": latest.edit.author, "revision": latest.edit.revision}


@dataclass(frozen=True)
class Resolution:
    winner: Literal["mine", "theirs"]
    #: The revision whose conflicts the person saw. It does not decide those of a later one.
    revision: int


@dataclass(frozen=True)
class EditRequest:
    #: Empty to return to the model's chapters.
    chapters: list[ChapterMarker]
    approved: bool
    #: The revision, the lecture's content and the chapters that the page started from.
    revision: int
    content_key: str
    base_chapters: list[ChapterMarker] | None = None
    resolution: Resolution | None = None


def save_edit(store: OutputStore, video_id: str, request: EditRequest, author: str) -> tuple[Result, Edit | None]:
    """Returns the lecture after the save, and the edit from which it has taken changes that the page lacks."""
    for _ in range(MAX_SAVE_ATTEMPTS):
        latest = store.read_result(video_id)
        if request.content_key not in get_content_keys(latest.report):
            raise ContentChangedError("the video has changed since this page was opened")
        requested = round_markers(request.chapters or latest.predicted_chapters)
        merged = requested if request.revision == latest.edit.revision else _merge_request(request, requested, latest)
        is_merged = merged != requested
        if is_merged and merged == round_markers(latest.edited_chapters):
            return latest, latest.edit
        # An approval holds only for the chapters that the person has seen.
        markers, approved = (merged, False) if is_merged else (request.chapters, request.approved)
        try:
            edit = store.edits.save(latest.report, markers, approved, latest.edit.revision, author)
        except ConflictError:
            continue
        return replace(latest, edit=edit), latest.edit if is_merged else None
    raise ConflictError("others are saving these chapters at the same moment")


def _merge_request(request: EditRequest, requested: list[ChapterMarker], latest: Result) -> list[ChapterMarker]:
    if not request.base_chapters:
        raise ConflictError("these chapters were changed elsewhere, as in another tab")
    validate_markers(round_markers(request.chapters), latest.report.duration_s or 0)
    resolution = request.resolution
    winner = resolution.winner if resolution and resolution.revision == latest.edit.revision else None
    base = round_markers(request.base_chapters)
    result = merge_markers(base, requested, round_markers(latest.edited_chapters), prefers_mine=winner != "theirs")
    if result.conflicts and winner is None:
        raise MergeConflictError(latest, result.conflicts)
    return result.markers
