"""The three-way merge of two people's changes to one lecture's chapters."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise

from causalchapter.records.chapter import ChapterMarker
from causalchapter.store.edits import MIN_CHAPTER_S, TIME_TOLERANCE_S

Markers = list[ChapterMarker]


@dataclass(frozen=True)
class MergeConflict:
    """Each side's version of the disputed chapters. It is empty if that side has merged them away."""

    mine: Markers
    theirs: Markers


@dataclass(frozen=True)
class MergeResult:
    markers: Markers
    conflicts: list[MergeConflict]


@dataclass(frozen=True)
class _ChapterChange:
    """What one side has made of a base chapter."""

    #: None if the chapter was merged into the one before.
    marker: ChapterMarker | None
    #: The chapters that were split off after it.
    splits: Markers


def merge_markers(base: Markers, mine: Markers, theirs: Markers, prefers_mine: bool = True) -> MergeResult:
    """All three lists start at 0. `prefers_mine` decides the conflicts, and both sides' other changes are kept."""
    conflicts: list[MergeConflict] = []

    def merge_value[T](base_value: T, my_value: T, their_value: T, conflict: MergeConflict) -> T:
        if my_value == base_value:
            return their_value
        if their_value in (base_value, my_value):
            return my_value
        if conflict not in conflicts:
            conflicts.append(conflict)
        return my_value if prefers_mine else their_value

    def merge_marker(original: ChapterMarker, my: ChapterMarker | None, their: ChapterMarker | None) -> Markers:
        conflict = MergeConflict([my] if my else [], [their] if their else [])
        if not (my and their):
            marker = merge_value(original, my, their, conflict)
            return [marker] if marker else []
        start_s = merge_value(original.start_s, my.start_s, their.start_s, conflict)
        return [ChapterMarker(start_s, merge_value(original.title, my.title, their.title, conflict))]

    merged: Markers = []
    for original, my, their in zip(base, _list_changes(base, mine), _list_changes(base, theirs), strict=True):
        merged += merge_marker(original, my.marker, their.marker)
        merged += merge_value([], my.splits, their.splits, MergeConflict(my.splits, their.splits))
    if all(later.start_s - earlier.start_s >= MIN_CHAPTER_S - TIME_TOLERANCE_S for earlier, later in pairwise(merged)):
        return MergeResult(merged, conflicts)

    # The two sides have moved starts past each other, so only a whole version is consistent.
    my_differences = [marker for marker in mine if marker not in theirs]
    their_differences = [marker for marker in theirs if marker not in mine]
    return MergeResult(mine if prefers_mine else theirs, [MergeConflict(my_differences, their_differences)])


def _list_changes(base: Markers, changed: Markers) -> list[_ChapterChange]:
    """One for each marker of `base`."""
    base_indices = _match_markers(base, changed)
    changes = [_ChapterChange(None, []) for _ in base]
    base_index = 0
    for index, marker in enumerate(changed):
        if index in base_indices:
            base_index = base_indices[index]
            changes[base_index] = _ChapterChange(marker, [])
            continue
        # A split belongs to the base chapter that contains it, even if that one was merged away.
        next_index = min((other for other in base_indices.values() if other > base_index), default=len(base))
        started_indices = (other for other in range(base_index, next_index) if base[other].start_s <= marker.start_s)
        changes[max(started_indices, default=base_index)].splits.append(marker)
    return changes


def _match_markers(base: Markers, changed: Markers) -> dict[int, int]:
    """Maps indices of `changed` to those of `base`: by start, then by title, and then by position."""
    matches = {0: 0}

    def match_ranges(base_range: range, changed_range: range, fields: list[str]) -> None:
        if not fields:
            if len(base_range) == len(changed_range):
                matches.update(zip(changed_range, base_range, strict=True))
            return
        base_values = [getattr(base[index], fields[0]) for index in base_range]
        changed_values = [getattr(changed[index], fields[0]) for index in changed_range]
        opcodes = SequenceMatcher(None, base_values, changed_values, autojunk=False).get_opcodes()
        for tag, base_start, base_end, changed_start, changed_end in opcodes:
            remaining_fields = [] if tag == "equal" else fields[1:]
            match_ranges(base_range[base_start:base_end], changed_range[changed_start:changed_end], remaining_fields)

    match_ranges(range(1, len(base)), range(1, len(changed)), ["start_s", "title"])
    return matches
