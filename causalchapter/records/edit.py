"""A person's version of a lecture's chapters, and how it combines with the model's."""

from dataclasses import dataclass, field, replace

from causalchapter.records.chapter import EDITED, Chapter, ChapterMarker, build_chapters

#: An edited chapter keeps the summary and the links of a predicted one if their IoU is at least this.
MIN_MATCH_IOU = 0.8
#: An edited and a predicted chapter have the same topic if they share this fraction of the shorter one.
MIN_SHARED_FRACTION = 0.5
#: Edits store milliseconds, so a start that differs by less has not moved.
START_TOLERANCE_S = 0.001


@dataclass(frozen=True)
class Edit:
    video_id: str
    #: The complete list. Empty if there is no edit, or if it was discarded.
    chapters: list[ChapterMarker] = field(default_factory=list)
    approved: bool = False
    #: The content that was edited. Edits of the first release have only the duration and the size.
    duration_s: float | None = None
    input_bytes: int = 0
    content_id: str | None = None
    #: The recording has changed since a person last saved the edit.
    needs_review: bool = False
    revision: int = 0
    saved: str = ""
    #: Who saved it. None in an edit of the first release, and in one that a job has moved to new content.
    author: str | None = None
    format_version: int = 1
    #: Set, and not stored, if a later revision cannot be read.
    damage: str | None = None

    @property
    def state(self) -> str:
        if not self.chapters:
            return "new"
        if self.needs_review:
            return "outdated"
        return "approved" if self.approved else "edited"

    def apply_to_chapters(self, predicted: list[Chapter]) -> list[Chapter]:
        """Omits the markers that lie past the end of `predicted`."""
        if not self.chapters:
            return predicted
        end_s = predicted[-1].end_s
        markers = [marker for marker in self.chapters if marker.start_s < end_s]
        chapters = build_chapters([marker.start_s for marker in markers], end_s)
        new_indices = {
            old_index: new_index
            for new_index, chapter in enumerate(chapters)
            for old_index, original in enumerate(predicted)
            if compute_iou(chapter, original) >= MIN_MATCH_IOU
        }
        for old_index, new_index in new_indices.items():
            chapters[new_index] = _move_chapter(predicted[old_index], chapters[new_index], new_indices)
        chapters = [
            chapter if chapter.title == marker.title else replace(chapter, title=marker.title, title_source=EDITED)
            for chapter, marker in zip(chapters, markers, strict=True)
        ]
        sources = [_list_source_indices(chapter, predicted) for chapter in chapters]
        return [
            replace(
                chapter,
                prerequisites=_map_prerequisites(index, sources, predicted),
                review_flags=[] if self.state == "approved" else _list_open_flags(chapter, predicted),
            )
            for index, chapter in enumerate(chapters)
        ]


def compute_iou(first: Chapter, second: Chapter) -> float:
    """Negative if the chapters are disjoint."""
    union_s = max(first.end_s, second.end_s) - min(first.start_s, second.start_s)
    return _compute_overlap_s(first, second) / union_s


def find_best_matches(chapters: list[Chapter], candidates: list[Chapter]) -> list[int]:
    """For each of `chapters`, the index of the candidate with the highest IoU."""
    indices = range(len(candidates))
    return [max(indices, key=lambda index: compute_iou(chapter, candidates[index])) for chapter in chapters]


def copy_missing_titles(edited: list[Chapter], predicted: list[Chapter]) -> list[Chapter]:
    """An untitled chapter takes a predicted chapter's title if each is the other's best match."""
    predicted_indices = find_best_matches(edited, predicted)
    edited_indices = find_best_matches(predicted, edited)
    chapters = []
    for index, (chapter, match) in enumerate(zip(edited, predicted_indices, strict=True)):
        takes_title = not chapter.title and edited_indices[match] == index
        chapters.append(replace(chapter, title=predicted[match].title) if takes_title else chapter)
    return chapters


def _move_chapter(original: Chapter, span: Chapter, new_indices: dict[int, int]) -> Chapter:
    links = [
        replace(link, chapter=new_indices[link.chapter]) for link in original.builds_on if link.chapter in new_indices
    ]
    confidence = original.confidence if _has_same_start(original, span) else 1.0
    return replace(original, start_s=span.start_s, end_s=span.end_s, confidence=confidence, builds_on=links)


def _compute_overlap_s(first: Chapter, second: Chapter) -> float:
    return min(first.end_s, second.end_s) - max(first.start_s, second.start_s)


def _has_same_start(first: Chapter, second: Chapter) -> bool:
    return abs(first.start_s - second.start_s) < START_TOLERANCE_S


def _list_source_indices(chapter: Chapter, predicted: list[Chapter]) -> list[int]:
    """The predicted chapters that `chapter` was split from, or that were merged into it."""
    return [
        index
        for index, original in enumerate(predicted)
        if _compute_overlap_s(chapter, original)
        >= MIN_SHARED_FRACTION * min(chapter.end_s - chapter.start_s, original.end_s - original.start_s)
    ]


def _map_prerequisites(index: int, sources: list[list[int]], predicted: list[Chapter]) -> list[int] | None:
    """Edited chapter `index` needs each earlier one that holds something that one of its sources needed."""
    known_lists = [needed for source in sources[index] if (needed := predicted[source].prerequisites) is not None]
    if not known_lists:
        return None
    needed_indices = set[int]().union(*known_lists)
    return [earlier for earlier in range(index) if not needed_indices.isdisjoint(sources[earlier])]


def _list_open_flags(chapter: Chapter, predicted: list[Chapter]) -> list[str]:
    """A flag named `..._start` lasts while the start does, and one named `..._title` while the title does."""

    def is_open(flag: str, original: Chapter) -> bool:
        if flag.endswith("_start"):
            return _has_same_start(chapter, original)
        if flag.endswith("_title"):
            return chapter.title == original.title and _compute_overlap_s(chapter, original) > 0
        return compute_iou(chapter, original) >= MIN_MATCH_IOU

    flags = (flag for original in predicted for flag in original.review_flags if is_open(flag, original))
    return list(dict.fromkeys(flags))
