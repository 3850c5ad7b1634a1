"""Applies the parts of a plan that need no model: moves, copies, repairs of rows, and pruning.

Each step writes the new state before it deletes the old, so the next plan completes an interrupted run.
"""

from dataclasses import replace

from causalchapter.records.report import Report
from causalchapter.records.stages import LectureTask
from causalchapter.store.cache import CACHE_DIRECTORY, get_cache_key
from causalchapter.store.catalog import Catalog, StoredLecture
from causalchapter.store.hashing import hash_values
from causalchapter.store.inputs import InputScope
from causalchapter.store.matching import Match, relocate_report
from causalchapter.store.migration import migrate_cache
from causalchapter.store.output import SLIDE_CODEC, UNIT_CODEC, OutputStore
from causalchapter.store.parallel import map_in_threads
from causalchapter.store.plan import Plan


class Reconciler:
    def __init__(self, store: OutputStore, catalog: Catalog, plan: Plan) -> None:
        self._store = store
        self._catalog = catalog
        self._plan = plan
        #: The id under which each stored lecture is now, by its original key, if that has changed.
        self._current_ids: dict[str, str] = {}
        self._initial_cache_keys = _list_cache_keys(catalog)
        unfinished = [task.report for task in plan.to_do + plan.postponed] + plan.ignored
        self._unfinished_ids = {report.video_id for report in unfinished} | set(plan.protected)

    def apply_plan(self, scope: InputScope) -> None:
        matches = [match for match in self._plan.matches if not match.conflict]
        moves = [match for match in matches if match.origin and not match.is_copy]
        copies = [match for match in matches if match.is_copy]
        map_in_threads(self._migrate_cache, [match for match in matches if not match.is_copy])
        map_in_threads(self._update_in_place, [match for match in matches if not match.origin])

        destination_keys = {hash_values(match.lecture.report.video_id) for match in moves + copies}
        map_in_threads(
            self._vacate_id, [match.origin for match in moves if match.origin and match.origin.key in destination_keys]
        )
        map_in_threads(self._transfer, moves)
        for match in copies:  # One at a time, because copies of one content compete for its detached edits.
            self._transfer(match)

        for failure in self._plan.ignored:
            self._store.write_report(failure)
        self._adopt_absent_lectures(scope)
        self._catalog.refresh()
        map_in_threads(self._restore_files, self._catalog.lectures.values())

    def prune(self, reports: list[Report]) -> None:
        """Edits are detached, and return with their content."""
        for report in reports:
            self._store.edits.detach(report.video_id)
            self._store.delete_result(hash_values(report.video_id))

    def delete_unused_cache(self, is_pruning: bool) -> None:
        """Deletes the entries of content that this run replaced or pruned. Pruning deletes all unused entries."""
        candidate_keys = self._initial_cache_keys
        if is_pruning:
            candidate_keys = {entry.name.split("/")[1] for entry in self._store.filesystem.list(CACHE_DIRECTORY)}
        input_keys = {match.lecture.identity.content_id for match in self._plan.matches}
        for key in candidate_keys - input_keys - _list_cache_keys(self._catalog):
            self._store.filesystem.delete_directory(f"{CACHE_DIRECTORY}/{key}")

    def _migrate_cache(self, match: Match) -> None:
        if match.stored and match.stored.result and _has_same_content(match):
            on_disk = self._catalog.lectures[match.stored.key].result
            if on_disk and on_disk.content_id is None:
                migrate_cache(self._store.filesystem, on_disk, LectureTask(match.lecture.report, match.lecture.files))

    def _update_in_place(self, match: Match) -> None:
        """Makes a result's location follow its files, and clears a failure whose cause is gone."""
        stored = match.occupant
        if not (stored and stored.result and stored.has_chapters and _has_same_content(match)):
            return
        report = relocate_report(stored.result, match.lecture)
        if report != self._catalog.lectures[stored.key].result:
            self._store.write_result(report, self._store.read_result(report.video_id).predicted_chapters, None)
        elif stored.failure and report.video_id not in self._unfinished_ids:
            self._store.write_report(report)

    def _vacate_id(self, stored: StoredLecture) -> None:
        """Moves a result out of the way of another. Chains and cycles of renames need this."""
        assert stored.result
        temporary_id = f"{stored.result.video_id} (moving {stored.version[:8]})"
        self._copy_lecture(stored, replace(stored.result, video_id=temporary_id))
        self._delete_lecture(stored.result.video_id)
        self._current_ids[stored.key] = temporary_id

    def _transfer(self, match: Match) -> None:
        assert match.origin and match.origin.result
        report = relocate_report(match.origin.result, match.lecture)
        old_id = self._get_current_id(match.origin)
        self._store.edits.detach(report.video_id)
        self._store.delete_result(hash_values(report.video_id))
        self._copy_lecture(match.origin, report, prefers_detached_edit=match.is_copy)
        if not match.is_copy:
            self._delete_lecture(old_id)
            self._current_ids[match.origin.key] = report.video_id

    def _copy_lecture(self, stored: StoredLecture, report: Report, prefers_detached_edit: bool = False) -> None:
        """Copies the edit first, so that a result under the new id always has it."""
        old_id = self._get_current_id(stored)
        if not (prefers_detached_edit and self._store.edits.reattach(report)):
            self._store.edits.copy(old_id, report.video_id)
        if not stored.has_chapters:
            self._store.write_report(report)
            return
        units = self._store.try_read_table("transcripts", hash_values(old_id), UNIT_CODEC.from_table)
        slides = self._store.try_read_table("slides", hash_values(old_id), SLIDE_CODEC.from_table)
        self._store.write_slides(report.video_id, slides)
        chapters = self._store.read_result(old_id).predicted_chapters
        self._store.write_result(report, chapters, units if stored.has_transcript else None)

    def _delete_lecture(self, video_id: str) -> None:
        self._store.delete_result(hash_values(video_id))
        self._store.edits.delete(video_id)

    def _get_current_id(self, stored: StoredLecture) -> str:
        assert stored.result
        return self._current_ids.get(stored.key, stored.result.video_id)

    def _adopt_absent_lectures(self, scope: InputScope) -> None:
        """After the input's root has moved, gives absent lectures the new source, so that a later prune sees them."""
        unmounted = [report for reports in self._plan.unmounted.values() for report in reports]
        for report in self._plan.removed + unmounted:
            if report.source != scope.filesystem.uri:
                adopted = replace(report, source=scope.filesystem.uri)
                if self._catalog.lectures[hash_values(report.video_id)].has_chapters:
                    self._store.write_result(adopted, self._store.read_result(report.video_id).predicted_chapters, None)
                else:
                    self._store.write_report(adopted)

    def _restore_files(self, stored: StoredLecture) -> None:
        """Readers of a dataset need the same columns in every file, so those of an earlier release are rewritten."""
        if stored.result and stored.has_old_columns:
            chapters = self._store.read_result(stored.result.video_id).predicted_chapters
            self._store.write_result(stored.result, chapters, None)
        report = stored.failure or stored.result
        if report and (stored.has_old_columns or not stored.has_valid_row):
            self._store.write_report(report)


def _has_same_content(match: Match) -> bool:
    return bool(
        match.stored and match.stored.result and match.stored.result.content_id == match.lecture.identity.content_id
    )


def _list_cache_keys(catalog: Catalog) -> set[str]:
    reports = (report for stored in catalog.lectures.values() for report in (stored.result, stored.failure))
    return {get_cache_key(report) for report in reports if report}
