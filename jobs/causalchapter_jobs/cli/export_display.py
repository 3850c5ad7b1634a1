"""The terminal output of `export` and `search`."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from rich.console import Console

from causalchapter_jobs.cli.terminal import replace_control_characters

if TYPE_CHECKING:
    from causalchapter.export.result import ExportResult

#: A first export lists only this many of its new files. Every other file that an export affects is listed.
MAX_NEW_FILE_COUNT = 20
MIN_FAILURE_GROUP_SIZE = 3


def print_export_result(result: ExportResult, destination: str) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

    def print_row(label: str, text: str, style: str | None = None) -> None:
        console.print(replace_control_characters(f"  {label:<8} {text}"), style=style)

    file_count = len(result.new_files) + len(result.changed_files) + result.unchanged_count
    noun = "file" if file_count == 1 else "files"
    counts = (
        f"{len(result.new_files):,} new, {len(result.changed_files):,} changed, "
        f"{result.unchanged_count:,} unchanged; {len(result.removed_files):,} removed"
    )
    console.print(replace_control_characters(f"{file_count:,} {noun} in {destination}: {counts}."), style="bold")
    if site := result.site:  # Its filenames are hashes, which would tell the user nothing.
        print_row("site", f"{destination.rstrip('/')}/{site.page}")
        print_row("lectures", f"{site.lecture_count:,} published, {site.withdrawn_count:,} withdrawn")
    else:
        for label, name in _list_affected_files(result, is_first_export=len(result.new_files) == file_count):
            print_row(label, name)
    for name, reason in sorted(result.kept_files.items()):
        print_row("kept", f"{name}: {reason}", "yellow")
    for label, messages_by_id in (("note", result.changes), ("warning", result.warnings)):
        for video_id, messages in sorted(messages_by_id.items()):
            print_row(label, f"{video_id}: {'; '.join(messages)}", "yellow")
    for label, text in _list_failure_rows(result.failed):
        print_row(label, text, "red")


def print_damage(video_id: str, damage: str) -> None:
    """It goes to standard error, so that the output of `--json` stays valid."""
    print(replace_control_characters(f"causalchapter: warning: {video_id}: {damage}"), file=sys.stderr)


def _list_affected_files(result: ExportResult, is_first_export: bool) -> list[tuple[str, str]]:
    new_names = result.new_files[:MAX_NEW_FILE_COUNT] if is_first_export else list(result.new_files)
    if omitted_count := len(result.new_files) - len(new_names):
        new_names.append(f"and {omitted_count:,} more")
    names_by_label = {"new": new_names, "changed": result.changed_files, "removed": result.removed_files}
    return [(label, name) for label, names in names_by_label.items() for name in names]


def _list_failure_rows(errors_by_id: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Lectures with the same error are grouped, so that a different error is not lost among them."""
    ids_by_error = defaultdict(list)
    for video_id, error in sorted(errors_by_id.items()):
        ids_by_error[error].append(video_id)
    for error, video_ids in ids_by_error.items():
        if len(video_ids) < MIN_FAILURE_GROUP_SIZE:
            yield from (("failed", f"{video_id}: {error}") for video_id in video_ids)
        else:
            yield "failed", f"{len(video_ids):,} lectures: {error}"
            yield from (("", f"  {video_id}") for video_id in video_ids)
