"""Prints plans, run summaries, statuses, chapters and search hits."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from rich.filesize import decimal
from rich.text import Text

from causalchapter.records.chapter import Chapter
from causalchapter.records.report import DONE, FAILED, NO_SPEECH, Report
from causalchapter.records.run import COMPLETE_OUTCOMES, RunRecord
from causalchapter.store.run_history import get_log_name
from causalchapter.text.timestamps import format_hms
from causalchapter_jobs.cli.terminal import console, format_count, print_line, replace_control_characters

if TYPE_CHECKING:
    from causalchapter.ingest.dry_run import DryRunReport
    from causalchapter.search.hits import HitList
    from causalchapter.store.catalog_index import LectureSummary
    from causalchapter.store.lease import RunState
    from causalchapter.store.plan import Plan
    from causalchapter_jobs.commands.status import Status
    from causalchapter_jobs.diagnostics.check import Check
    from causalchapter_jobs.run import Run

MAX_LISTED_LECTURES = 20
MAX_LISTED_REASONS = 5
VERDICT_STYLES = {"warning": "yellow", "failed": "red", "skipped": "dim"}
HIT_SOURCE_LABELS = {"slide": "  (on a slide)", "name": "  (the lecture's name)", "meaning": "  (similar in meaning)"}


def print_plan(plan: Plan, report: DryRunReport, estimated_tokens: int | None) -> None:
    usage_lines = [replace_control_characters(f"{name}: {usage}") + "\n" for name, usage in report.file_usage.items()]
    console.out("".join(usage_lines), end="")
    failing_count = sum(bool(lecture.error) for lecture in report.lectures)
    to_do = format_count(len(plan.to_do) - failing_count, "lecture")
    print_line(f"{to_do} to do, {plan.up_to_date:,} up to date.", "bold")
    if failing_count:
        print_line(f"{format_count(failing_count, 'lecture')} would fail.", "red")
    qualifier = "about " if report.is_estimate else ""
    speech_duration = f"{qualifier}{report.speech_hours:,.2f} hours"
    print_line(f"{decimal(report.bytes_to_fetch)} to fetch; {speech_duration} of speech to transcribe.")
    if estimated_tokens is not None:
        print_line(f"About {estimated_tokens:,} tokens to send to the LLM server, less any responses in the cache.")
        print_line("A lecture whose outline is rejected can take twice as many. Received tokens are not included.")
    _print_input_changes(plan, "would keep", "--prune would delete")
    _print_problems(plan.conflicts, MAX_LISTED_LECTURES)


def print_summary(run: Run, output: str) -> None:
    if run.reports:
        print_line(f"{_format_totals(run.reports)} in {format_hms(run.elapsed_seconds)}.", "bold")
    else:
        print_line("Nothing to do.", "bold")
    if sent_tokens := sum(report.llm_tokens_sent for report in run.reports):
        received_tokens = sum(report.llm_tokens_received for report in run.reports)
        print_line(f"{sent_tokens:,} tokens sent to the LLM server, and {received_tokens:,} received.")
    if run.plan.up_to_date:
        print_line(f"{format_count(run.plan.up_to_date, 'lecture')} already up to date.")
    if run.plan.postponed:
        line = f"{format_count(len(run.plan.postponed), 'lecture')} left by --limit"
        if run.projected_seconds:
            line += f"; at this rate they would take about {format_hms(run.projected_seconds)}"
        print_line(f"{line}.")
    _print_skipped_files(run.skipped_files)
    _print_input_changes(run.plan, "kept", "deleted" if run.pruned else "--prune deletes", run.pruned)
    _print_problems(run.reports, MAX_LISTED_LECTURES)
    if run.remembered_settings:
        assignments = ", ".join(f"{name} = {value}" for name, value in run.remembered_settings.items())
        print_line(f"Settings remembered by this output: {assignments}", "dim")
    print_line(f"Results: {output}")
    if run.record:
        _print_log_location(run.record, output)


def _print_log_location(record: RunRecord, output: str) -> None:
    print_line(f"Log: {output.rstrip('/')}/{get_log_name(record.run_id)}", "dim")


def _print_skipped_files(skipped_files: dict[str, str]) -> None:
    """Names each skipped directory, and counts the files by reason."""
    names_by_reason = defaultdict(list)
    for name, reason in sorted(skipped_files.items()):
        if not name.endswith("/"):
            names_by_reason[reason].append(name)
    if file_count := sum(map(len, names_by_reason.values())):
        print_line(f"{format_count(file_count, 'file')} skipped; --dry-run gives the reason for each.")
    for reason, names in sorted(names_by_reason.items(), key=lambda item: -len(item[1]))[:MAX_LISTED_REASONS]:
        others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        print_line(f"  {names[0]}{others}: {reason}", "dim")

    directories = sorted(name for name in skipped_files if name.endswith("/"))
    for name in directories[:MAX_LISTED_LECTURES]:
        print_line(f"Skipped the directory {name}: {skipped_files[name]}", "yellow")
    if omitted_count := len(directories[MAX_LISTED_LECTURES:]):
        print_line(f"Skipped {omitted_count:,} more directories, which --dry-run lists.", "yellow")


def _print_input_changes(plan: Plan, keep_verb: str, delete_verb: str, pruned_ids: Collection[str] = ()) -> None:
    if plan.moved:
        print_line(f"{format_count(len(plan.moved), 'lecture')} moved or copied, and {keep_verb} the results.")
    if plan.removed:
        ids = _join_ids([report.video_id for report in plan.removed])
        print_line(f"{format_count(len(plan.removed), 'lecture')} left the input; {delete_verb} the results: {ids}")
    for directory, reports in plan.unmounted.items():
        results = f"the results of {format_count(len(reports), 'lecture')}"
        if reports[0].video_id in pruned_ids:
            print_line(f"{directory} is empty or unreadable; deleted {results}.")
        else:
            print_line(
                f"{directory} is empty or unreadable and may be unmounted, so {results} stay; "
                "--prune-empty deletes them.",
                "yellow",
            )
    if plan.protected:
        print_line(
            f"{format_count(len(plan.protected), 'lecture')} kept the titled results that --no-titles would replace; "
            f"run without it, or add --recompute: {_join_ids(plan.protected)}",
            "yellow",
        )
    if plan.ignored:
        ids = _join_ids([report.video_id for report in plan.ignored])
        print_line(f"{format_count(len(plan.ignored), 'failure')} ignored until the files change: {ids}")


def _join_ids(video_ids: list[str]) -> str:
    suffix = ", ..." if len(video_ids) > MAX_LISTED_LECTURES else ""
    return ", ".join(video_ids[:MAX_LISTED_LECTURES]) + suffix


def print_status(status: Status) -> None:
    print_line(f"{_format_totals(status.summaries)}.", "bold")
    for cause, count in status.causes.items():
        print_line(f"{count:,} failed: {cause}")
    _print_problems(status.summaries, max_line_count=None)
    for video_id, damage in status.damaged.items():
        print_line(f"  damaged  {video_id}: {damage}", "red")
    if status.last_run:
        _print_last_run(status.last_run)
        _print_log_location(status.last_run, status.uri)
    if status.run and status.is_running:
        progress = "planning the work." if status.run.is_planning else _format_progress(status.run)
        print_line(f"Running: {progress}")
    elif status.run and status.run.to_do:
        print_line(_format_progress(status.run))


def _print_last_run(record: RunRecord) -> None:
    duration = "" if record.duration_s is None else f" and took {format_hms(record.duration_s)}"
    print_line(f"The last run started on {record.started_at.astimezone():%Y-%m-%d at %H:%M %Z}{duration}.")
    style = "red" if record.exit_status != 0 else None
    print_line(f"  {record.outcome}: {record.cause}" if record.cause else f"  {record.outcome}", style)
    counts = record.counts
    if record.outcome in COMPLETE_OUTCOMES or counts.to_do:
        print_line(
            f"  {len(record.changed_ids):,} changed, {counts.failed:,} failed, {counts.up_to_date:,} up to date."
        )


def _format_progress(run: RunState) -> str:
    throughput = f", {run.per_hour:,.0f} an hour; the slowest stage is {run.slowest_stage}" if run.per_hour else ""
    return f"{run.to_do - run.finished:,} of {run.to_do:,} left{throughput}."


def _format_totals(reports: Sequence[Report | LectureSummary]) -> str:
    counts = Counter(report.status for report in reports if report.status)
    statuses = ", ".join(f"{counts[name]:,} {name.replace('_', ' ')}" for name in sorted({DONE, FAILED, *counts}))
    chapter_count = sum(report.chapter_count for report in reports)
    hours = sum(report.duration_s or 0 for report in reports if report.status != FAILED) / 3600
    return f"{statuses}: {format_count(chapter_count, 'chapter')} for {hours:,.1f} hours"


def _print_problems(reports: Sequence[Report | LectureSummary], max_line_count: int | None) -> None:
    lines = [(f"failed   {report.video_id}: {report.error}", "red") for report in reports if report.status == FAILED]
    lines += [(f"warning  {report.video_id}: {report.warning}", "yellow") for report in reports if report.warning]
    lines += [(f"{report.video_id}: no speech", "yellow") for report in reports if report.status == NO_SPEECH]
    listed_lines = lines[:max_line_count]
    for line, style in listed_lines:
        print_line(f"  {line}", style)
    if omitted_count := len(lines) - len(listed_lines):
        print_line(f"  and {omitted_count:,} more, which `causalchapter status` lists")


def print_check(check: Check) -> None:
    print_line(f"{check.verdict:<8} {check.name:<9} {check.message}", VERDICT_STYLES.get(check.verdict))


def print_chapters(chapters_by_video: dict[str, list[Chapter]]) -> None:
    for video_id, chapters in chapters_by_video.items():
        print_line(video_id, "bold")
        for chapter in chapters:
            lines = list(filter(None, [chapter.title, chapter.summary, chapter.caption])) or ["(untitled)"]
            print_line(f"  {format_hms(chapter.start_s)}  {lines[0]}")
            for line in lines[1:]:
                print_line(f"           {line}", "dim")
        print_line()


def print_hits(hits: HitList, offset: int) -> None:
    for hit in hits:
        title = hit.title or f"Chapter {hit.chapter + 1}"
        print_line(f"{hit.video_id}  {format_hms(hit.time_s)}  {title}{HIT_SOURCE_LABELS.get(hit.source, '')}", "bold")
        text = Text(replace_control_characters(hit.text))
        for start, end in hit.matches:
            text.stylize("yellow", start, end)
        if hit.text:
            console.print(Text("  ") + text)
    if not hits:
        print_line("Nothing found.")
    if hits.has_more:
        print_line(f"There are more: add --offset {offset + len(hits)}.")
    for notice in hits.notices:
        print_line(notice, "yellow")
