"""A lecture that crashes or hangs its worker fails alone."""

from functools import partial

import pytest

from causalchapter.errors import DiskFullError
from causalchapter.records.lecture_files import LectureFiles
from causalchapter.records.report import FAILED, Report
from causalchapter.records.stages import LectureTask, Row
from causalchapter_actors.isolation.supervisor import Supervisor
from causalchapter_actors.stage import decode_rows, encode_rows
from support.faulty import FaultyStage


def supervise_reports(reports, state_directory):
    rows = [Row.from_task(LectureTask(report, LectureFiles(report.video_id))) for report in reports]
    supervisor = Supervisor(partial(FaultyStage, state_directory), time_limit_s=3)
    return [row.report for row in decode_rows(supervisor(encode_rows(rows)))]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("bad input", "no good"),
        ("raises", "title: KeyError: 'engine'"),
        ("crashes", "title: the worker ended with SIGSEGV"),
        ("hangs", "title: no result within 3 s; --time-limit allows more"),
    ],
)
def test_one_video_in_a_batch_fails_alone_and_a_failed_row_passes_through(tmp_path, fault, message):
    already_failed = Report("failed", FAILED, "an earlier stage's error")
    reports = [Report("a"), Report(fault), Report("b"), already_failed]
    before, faulty, after, passed_through = supervise_reports(reports, tmp_path)
    assert [(report.error, report.transcript_tokens) for report in (before, after)] == [(None, 1)] * 2
    assert (faulty.status, faulty.error) == (FAILED, message)
    assert passed_through == already_failed


@pytest.mark.parametrize("fault", ["needs a quarter", "killed once", "store down once"])
def test_a_transient_fault_fails_nothing(tmp_path, fault):
    (report,) = supervise_reports([Report(fault)], tmp_path)
    assert (report.error, report.transcript_tokens) == (None, 1)


def test_a_full_disk_stops_the_job_and_fails_no_lecture(tmp_path):
    with pytest.raises(DiskFullError, match="the disk that holds /data is full"):
        supervise_reports([Report("disk full")], tmp_path)
