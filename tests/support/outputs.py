"""Synthetic results, with titles that would be markup, formulas or escapes if they were not treated as text."""

from causalchapter.records.chapter import Chapter
from causalchapter.records.report import DONE, Report
from causalchapter.records.stages import SegmentedLecture
from causalchapter.records.transcript import Transcript, Unit
from causalchapter.store.header import OutputHeader
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore

TITLES = ["<script>a & b</script> -->", "=SUM(1)", 'He said "no"; #1 \\', "two\n\nlines", "مرحبا بالعالم", None]
EXPORTED_TITLES = [*TITLES[:3], "two lines", TITLES[4], "Chapter 6"]
START_TIMES = [0, 60.5, 120, 180.9, 3700, 3800]
UNITS = [Unit(1, 4, "If x < y, stop."), Unit(4, 6, "Then go on.")]


def open_store(output_directory):
    return OutputStore(open_filesystem(output_directory))


def commit_result(
    output_directory, video_id="c/a", titles=TITLES, starts=START_TIMES, units=UNITS, chapter_fields=None, **columns
):
    """`chapter_fields` gives further fields of chapters, by index. Returns the report."""
    duration_s = columns.setdefault("duration_s", starts[-1] + 100)
    spans = zip(starts, [*starts[1:], duration_s], titles, strict=True)
    chapters = [
        Chapter(start_s, end_s, title=title, **(chapter_fields or {}).get(index, {}))
        for index, (start_s, end_s, title) in enumerate(spans)
    ]
    defaults = {"course": video_id[0], "platform_id": "1_x", "transcript_source": "speech", "fingerprint": "f"}
    report = Report(video_id, DONE, **(defaults | columns))
    store = open_store(output_directory)
    store.write_header(OutputHeader("chapter"))
    store.commit(report, SegmentedLecture(Transcript(units, duration_s), chapters))
    return report
