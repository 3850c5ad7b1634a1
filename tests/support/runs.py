"""Runs that commit made-up results and load no model, and the records that they leave."""

import json
from dataclasses import replace

from benchmarks.loop import LoopExecutor
from causalchapter.records.chapter import build_chapters
from causalchapter.records.stages import Row, SegmentedLecture
from causalchapter.records.transcript import Transcript
from causalchapter.store.locations import open_filesystem
from causalchapter.store.run_history import get_log_name
from causalchapter_jobs.commands.chapter import run_chapter_job


class CommitOnlyExecutor(LoopExecutor):
    """`on_commit` gets the number of commits so far, before the driver learns of the last."""

    def __init__(self, on_commit=None):
        super().__init__()
        self._on_commit = on_commit

    def run_stages(self, factories, tasks, batch_size=None):
        commit = factories[-1]()
        lecture = SegmentedLecture(Transcript([], 240), build_chapters([0, 120], 240))
        for commit_count, task in enumerate(tasks, start=1):
            report = replace(task.report, duration_s=240, llm_tokens_sent=100, warning="made up")
            rows = commit([Row(task, report, lecture)])
            if self._on_commit:
                self._on_commit(commit_count)
            yield from rows


def run_quickly(workspace, on_commit=None, **settings):
    given = {"titles": False, **settings}
    return run_chapter_job(workspace.archive, workspace.output, given, CommitOnlyExecutor(on_commit))


def read_stored_records(output_directory):
    return [json.loads(path.read_bytes()) for path in sorted(output_directory.glob("_history/*.json"))]


def read_log(output, run_id):
    return open_filesystem(output).read(get_log_name(run_id)).decode()
