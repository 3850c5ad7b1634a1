"""What a run has to do. Planning writes nothing; `reconciliation.py` applies the changes that need no model."""

from dataclasses import dataclass, field, replace

from causalchapter.records.report import FAILED, Report
from causalchapter.records.stages import LectureTask
from causalchapter.settings import JobConfig
from causalchapter.store.catalog import Catalog, StoredLecture
from causalchapter.store.inputs import InputLecture, InputScope
from causalchapter.store.local import LocalFileSystem
from causalchapter.store.matching import LectureMatcher, Match, relocate_report
from causalchapter.store.migration import identify_legacy_results
from causalchapter.store.output import OutputStore, get_skip_marker_name
from causalchapter.store.policy import ResultPolicy
from causalchapter.store.state_files import STATE_DIRECTORY


@dataclass
class Plan:
    matches: list[Match] = field(default_factory=list)
    to_do: list[LectureTask] = field(default_factory=list)
    #: Left for a later run by `limit`.
    postponed: list[LectureTask] = field(default_factory=list)
    #: The number of lectures that keep their result under the same id.
    up_to_date: int = 0
    #: The old and the new id of each result that is moved or copied.
    moved: list[tuple[str, str]] = field(default_factory=list)
    #: The lectures that were in this input and no longer are.
    removed: list[Report] = field(default_factory=list)
    #: Absent lectures, by the directory that is empty and so may only be unmounted.
    unmounted: dict[str, list[Report]] = field(default_factory=dict)
    #: Failed reports for lectures whose id belongs to another input's lecture. They are not stored.
    conflicts: list[Report] = field(default_factory=list)
    #: The failures that are not retried.
    ignored: list[Report] = field(default_factory=list)
    #: The ids of stale results that stay, because this run would replace their titles with none.
    protected: list[str] = field(default_factory=list)


def create_plan(
    store: OutputStore,
    catalog: Catalog,
    scope: InputScope,
    lectures: list[InputLecture],
    policy: ResultPolicy,
    config: JobConfig,
) -> Plan:
    matcher = LectureMatcher(scope, lectures, identify_legacy_results(catalog.lectures, lectures, policy))
    plan = Plan(list(map(_keep_platform_id, matcher.match_lectures())))
    skip_markers = {entry.name for entry in store.filesystem.list(STATE_DIRECTORY)}
    tasks = []
    for match in plan.matches:
        report = match.lecture.report
        if get_skip_marker_name(report) in skip_markers:
            continue
        if match.conflict:
            plan.conflicts.append(replace(report, status=FAILED, error=match.conflict))
            continue
        if match.origin and match.origin.result:
            plan.moved.append((match.origin.result.video_id, report.video_id))
        if task := _plan_lecture(plan, store, match, policy, config):
            tasks.append(task)
    plan.to_do = tasks[: config.limit]
    plan.postponed = tasks[len(plan.to_do) :]

    for stored in matcher.list_absent(plan.matches):
        _plan_absent_lecture(plan, scope, stored)
    return plan


def _keep_platform_id(match: Match) -> Match:
    """An input that gives no `platform_id` leaves the one that is stored for the same content."""
    lecture = match.lecture
    result = match.stored.result if match.stored and not match.is_copy else None
    if lecture.report.platform_id or not result or result.content_id != lecture.identity.content_id:
        return match
    return replace(match, lecture=replace(lecture, report=replace(lecture.report, platform_id=result.platform_id)))


def _plan_lecture(
    plan: Plan, store: OutputStore, match: Match, policy: ResultPolicy, config: JobConfig
) -> LectureTask | None:
    """Returns the lecture's task, or records in `plan` why it needs none."""
    lecture = match.lecture
    stored = match.stored
    result = stored.result if stored else None
    is_stale = result is None or policy.is_stale(lecture, result)
    is_finished = stored is not None and not is_stale and not stored.damage
    lacks_slides = stored and result and not stored.has_slides and policy.requires_slides(result)
    if is_finished and not lacks_slides:
        plan.up_to_date += match.origin is None
        return None

    task = policy.create_task(lecture, result)
    failure = stored.failure if stored and not match.origin else None
    is_known_failure = failure and failure.input_hash == task.report.input_hash and not config.recompute
    if failure and is_known_failure and (failure.is_ignored or config.ignore_failures):
        plan.ignored.append(replace(failure, is_ignored=True))
        return None
    if not (stored and result and stored.has_chapters):
        return task

    if is_finished:
        return replace(task, stored_report=relocate_report(result, lecture))
    if not is_stale:  # Only the transcript is damaged, so the chapters and their settings stay.
        report = replace(task.report, settings=result.settings, input_hash=result.input_hash)
        return replace(task, report=report, stored_chapters=store.read_result(result.video_id).predicted_chapters)
    if policy.would_lose_titles(result):
        plan.protected.append(lecture.report.video_id)
        return None
    if result.parsed_settings.get("titles") is False and result.content_id == lecture.identity.content_id:
        untitled = store.read_result(result.video_id)
        return replace(task, edited_chapters=untitled.edited_chapters if untitled.edit.chapters else [])
    return task


def _plan_absent_lecture(plan: Plan, scope: InputScope, stored: StoredLecture) -> None:
    report = stored.result or stored.failure
    assert report
    directory = None
    if isinstance(scope.filesystem, LocalFileSystem):
        directory = scope.filesystem.find_unmounted_directory(report.primary_filename or report.video_id)
    if directory:
        plan.unmounted.setdefault(directory, []).append(report)
    else:
        plan.removed.append(report)
