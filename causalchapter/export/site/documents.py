"""The data that a site publishes. Nothing else leaves OUTPUT. The page reads these field names."""

from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_json

from causalchapter.export.item import ExportItem, format_course_name, to_one_line
from causalchapter.export.links import get_site_key
from causalchapter.records.slide import Slide

#: A page that is opened from `file://` cannot fetch JSON, so each data file is a script that calls this function.
SCRIPT_PREFIX = b"receiveSiteData("
SCRIPT_SUFFIX = b");\n"


@dataclass(frozen=True)
class SiteChapter:
    start_s: float
    title: str
    summary: str
    #: The indices of earlier chapters.
    prerequisites: list[int]


@dataclass(frozen=True)
class SiteMedia:
    """The filenames are relative to the site."""

    recording: str | None = None
    #: A separate recording of the screen, and the time in `recording` at which it starts.
    screen: str | None = None
    screen_offset_s: float = 0.0
    #: One image, with a row for each chapter.
    thumbnails: str | None = None
    #: The lecture on a video platform. It may contain `{seconds}`.
    platform_url: str | None = None
    #: The lecture has a recording, and copying it failed. False with `--no-recordings`.
    is_recording_unavailable: bool = False


@dataclass(frozen=True)
class SiteLecture:
    key: str
    name: str
    #: "" if it has none.
    course: str
    language: str | None
    duration_s: float
    chapters: list[SiteChapter]
    media: SiteMedia
    #: Each has its start, its end and its text.
    sentences: list[tuple[float, float, str]]
    #: Each has its start, its heading and its whole text.
    slides: list[tuple[float, str | None, str]]


LECTURE_ADAPTER = TypeAdapter(SiteLecture)


def build_site_lecture(item: ExportItem, slides: list[Slide], media: SiteMedia) -> SiteLecture:
    chapters = [
        SiteChapter(round(cue.start_s, 3), cue.text, to_one_line(chapter.summary), chapter.prerequisites or [])
        for chapter, cue in zip(item.chapters, item.chapter_cues, strict=True)
    ]
    return SiteLecture(
        key=get_site_key(item.report.video_id),
        name=item.name,
        course=format_course_name(item.report.course),
        language=item.report.language,
        duration_s=item.chapters[-1].end_s,
        chapters=chapters,
        media=media,
        sentences=[(round(unit.start_s, 3), round(unit.end_s, 3), unit.text) for unit in item.units],
        slides=[(round(slide.start_s, 3), slide.heading, slide.text) for slide in slides],
    )


def summarize_lecture(lecture: SiteLecture) -> dict[str, Any]:
    """A lecture's entry in its course's table of contents."""
    return {
        "key": lecture.key,
        "name": lecture.name,
        "language": lecture.language,
        "duration_s": lecture.duration_s,
        "thumbnails": lecture.media.thumbnails,
        "chapters": [{"start_s": chapter.start_s, "title": chapter.title} for chapter in lecture.chapters],
    }


def to_script(document: object) -> bytes:
    """The script is ASCII, so the charset that a host declares does not matter."""
    return SCRIPT_PREFIX + to_json(document, ensure_ascii=True) + SCRIPT_SUFFIX


def parse_lecture_script(script: bytes) -> SiteLecture:
    """Raises ValueError if `script` is damaged."""
    return LECTURE_ADAPTER.validate_json(script.removeprefix(SCRIPT_PREFIX).removesuffix(SCRIPT_SUFFIX))
