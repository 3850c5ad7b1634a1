"""Decides which stored result belongs to which lecture of the input."""

import posixpath
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cache

from causalchapter.errors import InputError
from causalchapter.records.report import Report
from causalchapter.store.catalog import StoredLecture
from causalchapter.store.hashing import hash_values
from causalchapter.store.identity import get_file_uri
from causalchapter.store.inputs import InputLecture, InputScope
from causalchapter.store.locations import get_canonical_uri, open_filesystem, open_parent

#: Another input has been moved or copied to this one if this fraction of its lectures is found here.
MIN_RELOCATED_FRACTION = 0.5


@dataclass(frozen=True)
class Match:
    lecture: InputLecture
    #: What OUTPUT holds under the lecture's id and no other lecture takes over. Its content may differ.
    occupant: StoredLecture | None = None
    #: The result for the same content under another id. It is moved, or copied if `is_copy`.
    origin: StoredLecture | None = None
    is_copy: bool = False
    #: Why the lecture cannot be stored: its id belongs to a lecture of another input.
    conflict: str | None = None

    @property
    def stored(self) -> StoredLecture | None:
        """What the lecture's id will hold once the moves are done."""
        return self.origin or self.occupant


class LectureMatcher:
    def __init__(self, scope: InputScope, lectures: list[InputLecture], catalog: dict[str, StoredLecture]) -> None:
        self._scope = scope
        self._lectures = {hash_values(lecture.report.video_id): lecture for lecture in lectures}
        self._catalog = catalog
        self._results = {key: stored.result for key, stored in catalog.items() if stored.result}
        self._relocated_sources = self._find_relocated_sources()
        self._is_alias = cache(self._is_alias_of_root)
        self._is_gone = cache(_is_empty)
        self._file_uris: set[str] | None = None

    def match_lectures(self) -> list[Match]:
        unmatched_keys = [key for key in self._lectures if not self._is_unchanged(key)]
        origins, movers = self._find_origins(unmatched_keys)
        conflicts = self._find_conflicts(unmatched_keys, movers)
        moved_keys = {origin_key for origin_key, key in movers.items() if key not in conflicts}

        matches = []
        for key, lecture in self._lectures.items():
            occupant = None if key in moved_keys else self._catalog.get(key)
            if key in conflicts:
                matches.append(Match(lecture, conflict=_describe_conflict(lecture, self._results[key])))
            elif key in origins and movers.get(origins[key]) not in conflicts:
                is_copy = movers.get(origins[key]) != key
                matches.append(Match(lecture, occupant, self._catalog[origins[key]], is_copy))
            else:
                matches.append(Match(lecture, occupant))
        return matches

    def list_absent(self, matches: list[Match]) -> list[StoredLecture]:
        """The stored lectures of this input that the scan would have found if they were still there."""
        prefix = self._scope.complete_prefix
        used_keys = {match.origin.key for match in matches if match.origin and not match.is_copy} | set(self._lectures)
        absent = []
        for key, stored in self._catalog.items():
            report = stored.result or stored.failure
            is_covered = report and prefix is not None and report.video_id.startswith(prefix)
            if report and is_covered and key not in used_keys and self._is_from_this_input(report):
                absent.append(stored)
        return absent

    def _is_unchanged(self, key: str) -> bool:
        return key in self._results and self._results[key].content_id == self._lectures[key].identity.content_id

    def _find_origins(self, keys: list[str]) -> tuple[dict[str, str], dict[str, str]]:
        """For each of `keys`, a result with its content. And for each result that moves, the key that takes it."""
        candidates = defaultdict(list)
        for origin_key, result in self._results.items():
            candidates[result.content_id].append(origin_key)
        content_ids = {self._lectures[key].identity.content_id for key in keys}
        movable = {
            content_id: [origin_key for origin_key in candidates[content_id] if self._is_movable(origin_key)]
            for content_id in content_ids
        }

        origins = {}
        movers = {}
        for key in keys:
            content_id = self._lectures[key].identity.content_id
            if movable[content_id]:
                origins[key] = min(movable[content_id], key=lambda origin_key: self._rank_origin(origin_key, key))
                movable[content_id].remove(origins[key])
                movers[origins[key]] = key
            elif candidates[content_id]:
                origins[key] = candidates[content_id][0]
        return origins, movers

    def _rank_origin(self, origin_key: str, key: str) -> tuple[bool, bool, str]:
        """Among duplicates, an intact one comes first, and then the one with the same basename."""
        old_id = self._results[origin_key].video_id
        new_id = self._lectures[key].report.video_id
        is_renamed = posixpath.basename(old_id) != posixpath.basename(new_id)
        return bool(self._catalog[origin_key].damage), is_renamed, old_id

    def _find_conflicts(self, keys: list[str], movers: dict[str, str]) -> set[str]:
        """The lectures whose id stays with other content. A blocked move also keeps its origin's id occupied."""
        conflicts = set()
        origin_keys = {key: origin_key for origin_key, key in movers.items()}
        unmatched_keys = set(keys)
        for key in keys:
            if key in self._results and key not in movers and not self._is_replaced(key):
                blocked_key: str | None = key
                while blocked_key in unmatched_keys:
                    conflicts.add(blocked_key)
                    blocked_key = origin_keys.get(blocked_key)
        return conflicts

    def _is_movable(self, key: str) -> bool:
        """False if its own files still exist, here or in another input, so that a second lecture is a copy."""
        if key in self._lectures:
            return not self._is_unchanged(key)
        result = self._results[key]
        if result.source in self._relocated_sources and self._scope.complete_prefix is not None:
            return True
        if self._file_uris is None:
            self._file_uris = {uri for lecture in self._lectures.values() for uri in self._list_file_uris(lecture)}
        uri = _get_stored_file_uri(result)
        return uri is None or uri in self._file_uris or not _is_file(uri)

    def _is_replaced(self, key: str) -> bool:
        """Whether the lecture at `key` is a new version of the stored one, and not a lecture of another input."""
        result = self._results[key]
        return self._is_from_this_input(result) or _get_stored_file_uri(result) in self._list_file_uris(
            self._lectures[key]
        )

    def _is_from_this_input(self, report: Report) -> bool:
        # The first release did not record manifests.
        if report.source is None or (report.content_id and report.manifest != self._scope.manifest):
            return False
        has_moved_here = report.source in self._relocated_sources and self._is_gone(report.source)
        return has_moved_here or self._is_alias(report.source)

    def _is_alias_of_root(self, source: str) -> bool:
        root = self._scope.filesystem.uri
        return source == root or get_canonical_uri(open_filesystem(source), "") == get_canonical_uri(
            open_filesystem(root), ""
        )

    def _find_relocated_sources(self) -> set[str]:
        content_ids = {lecture.identity.content_id for lecture in self._lectures.values()}
        totals = Counter(result.source for result in self._results.values())
        matched = Counter(result.source for result in self._results.values() if result.content_id in content_ids)
        sources = {source for source, count in matched.items() if count >= MIN_RELOCATED_FRACTION * totals[source]}
        return {source for source in sources if source and source != self._scope.filesystem.uri}

    def _list_file_uris(self, lecture: InputLecture) -> list[str]:
        entries = lecture.files.recordings + lecture.files.subtitle_entries
        return [get_canonical_uri(self._scope.filesystem, entry.name) for entry in entries]


def relocate_report(report: Report, lecture: InputLecture) -> Report:
    """A stored `report` of the same content, with the lecture's present id, location and manifest columns."""
    current = lecture.report
    subtitle_names = [entry.name for entry in lecture.files.subtitle_entries]
    captions = report.captions
    if captions and captions == report.media:  # The subtitles are embedded in the recording.
        captions = current.media
    elif captions and captions not in subtitle_names:
        suffix = captions.rpartition("/")[2].removeprefix(report.video_id.rpartition("/")[2])
        captions = min(subtitle_names, key=lambda name: not name.endswith(suffix), default=None)
    return replace(
        report,
        video_id=current.video_id,
        course=current.course,
        platform_id=current.platform_id,
        source=current.source,
        manifest=current.manifest,
        media=current.media,
        slides=current.slides,
        captions=captions,
    )


def _get_stored_file_uri(report: Report) -> str | None:
    if not (report.source and report.primary_filename):
        return None
    return get_canonical_uri(open_filesystem(report.source), report.primary_filename)


def _describe_conflict(lecture: InputLecture, stored: Report) -> str:
    new_file, old_file = (
        get_file_uri(report.source or "", report.primary_filename or report.video_id)
        for report in (lecture.report, stored)
    )
    return (
        f"{new_file} has the id {stored.video_id}, which in this output belongs to {old_file}; "
        "rename it, chapter a directory that holds both, or use another output"
    )


def _is_file(uri: str) -> bool:
    filesystem, name = open_parent(uri)
    try:
        filesystem.open(name).close()
    except (InputError, OSError):
        return False
    return True


def _is_empty(source: str) -> bool:
    try:
        return not any(open_filesystem(source).list())
    except (InputError, OSError):
        return False
