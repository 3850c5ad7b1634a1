"""A lecture as the formats see it, with the names under which it is published."""

import posixpath
import re
from dataclasses import dataclass, field

from causalchapter.export.cues import Cue
from causalchapter.ingest.archive.filenames import YOUTUBE_ID_PATTERN
from causalchapter.records.chapter import Chapter
from causalchapter.records.report import Report
from causalchapter.records.transcript import Unit

CONTROL_CHARACTER_PATTERN = re.compile("[\0-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class ExportItem:
    report: Report
    chapters: list[Chapter]
    #: Only the `captions` format needs the transcript.
    units: list[Unit] = field(default_factory=list)

    @property
    def name(self) -> str:
        """It omits the id's directories, which may come from an absolute path in a manifest."""
        basename = posixpath.basename(self.report.video_id)
        return _format_name(YOUTUBE_ID_PATTERN.sub("", basename)) or to_one_line(basename) or "Lecture"

    @property
    def chapter_cues(self) -> list[Cue]:
        """Players need a title for every chapter, on one line."""
        return [
            Cue(chapter.start_s, chapter.end_s, get_title(chapter) or f"Chapter {number}")
            for number, chapter in enumerate(self.chapters, 1)
        ]


def get_title(chapter: Chapter) -> str:
    """Empty if `chapter` has neither a title nor a caption."""
    return to_one_line(chapter.title or chapter.caption)


def format_course_name(course: str | None) -> str:
    """Empty for the lectures that have no course."""
    return " / ".join(filter(None, map(_format_name, (course or "").split("/"))))


def to_one_line(text: str | None) -> str:
    """Also removes the characters that XML forbids."""
    return " ".join(CONTROL_CHARACTER_PATTERN.sub(" ", text or "").split())


def _format_name(filename: str) -> str:
    """Turns "02_hash-tables" into "02 hash tables", and "hash-tables" into "Hash tables"."""
    name = to_one_line(filename)
    if " " not in name:
        name = re.sub(r"(?<!\d)-|-(?!\d)", " ", name)  # A hyphen between digits is part of a date or a range.
    name = to_one_line(name.replace("_", " "))
    return name[:1].upper() + name[1:] if name.islower() else name
