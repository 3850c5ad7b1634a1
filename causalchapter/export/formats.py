"""Renders each format that has a file for each lecture, and reports the changes that its platform's rules force."""

import html
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from causalchapter.errors import InputError
from causalchapter.export import xml_formats
from causalchapter.export.cues import AdjustedCues, Cue, split_caption
from causalchapter.export.item import ExportItem, to_one_line
from causalchapter.records.chapter import Chapter
from causalchapter.text.parsers import to_csv
from causalchapter.text.timestamps import format_hms, format_timestamp

YOUTUBE_MAX_BYTES = 5000
YOUTUBE_MIN_CHAPTER_S = 10
YOUTUBE_MIN_CHAPTER_COUNT = 3
YOUTUBE_BRACKET_TABLE = str.maketrans("<>", "‹›")
PEERTUBE_MAX_TITLE_LENGTH = 100
MIN_CUE_S = 0.1
CHAPTER_COLUMNS = ("start_s", "end_s", "title", "confidence", "summary", "caption")


@dataclass(frozen=True)
class RenderedText:
    text: str
    #: What the platform's rules forced.
    changes: list[str] = field(default_factory=list)


def render_webvtt(item: ExportItem) -> RenderedText:
    return RenderedText(_format_track(item.chapter_cues))


def render_captions(item: ExportItem) -> RenderedText:
    sentences = (
        Cue(unit.start_s, max(unit.end_s, unit.start_s + MIN_CUE_S), to_one_line(unit.text)) for unit in item.units
    )
    return RenderedText(_format_track([cue for sentence in sentences for cue in split_caption(sentence)]))


def render_youtube(item: ExportItem) -> RenderedText:
    adjusted = AdjustedCues(item.chapter_cues).merge_short_chapters(YOUTUBE_MIN_CHAPTER_S)
    adjusted = adjusted.transform_titles(lambda title: title.translate(YOUTUBE_BRACKET_TABLE), "< and > became ‹ and ›")
    if len(adjusted.cues) < YOUTUBE_MIN_CHAPTER_COUNT:
        note = f"YouTube ignores a list of fewer than {YOUTUBE_MIN_CHAPTER_COUNT} chapters"
        adjusted = replace(adjusted, changes=[*adjusted.changes, note])
    for max_length in range(max(len(cue.text) for cue in adjusted.cues), 0, -1):
        truncated = adjusted.truncate_titles(max_length, f"titles were cut to fit {YOUTUBE_MAX_BYTES:,} bytes")
        text = "".join(f"{format_hms(cue.start_s).removeprefix('0:')} {cue.text}\n" for cue in truncated.cues)
        if len(text.encode()) <= YOUTUBE_MAX_BYTES:
            return RenderedText(text, truncated.changes)
    raise InputError(f"too many chapters for YouTube's {YOUTUBE_MAX_BYTES:,} bytes")


def render_ffmetadata(item: ExportItem) -> RenderedText:
    # FFmpeg skips the next chapter after a line that ends with a backslash, even an escaped one.
    adjusted = AdjustedCues(item.chapter_cues).transform_titles(
        lambda title: re.sub(r"\\$", r"\\ ", title), "a space follows a final backslash"
    )
    text = ";FFMETADATA1\n"
    for cue in adjusted.cues:
        escaped_title = re.sub(r"[=;#\\]", r"\\\g<0>", cue.text)
        start_ms = round(1000 * cue.start_s)
        end_ms = round(1000 * cue.end_s)
        text += f"[CHAPTER]\nTIMEBASE=1/1000\nSTART={start_ms}\nEND={end_ms}\ntitle={escaped_title}\n"
    return RenderedText(text, adjusted.changes)


def render_podcast(item: ExportItem) -> RenderedText:
    chapters = [{"startTime": cue.start_s, "endTime": cue.end_s, "title": cue.text} for cue in item.chapter_cues]
    return RenderedText(_format_json({"version": "1.2.0", "chapters": chapters}))


def render_peertube(item: ExportItem) -> RenderedText:
    adjusted = AdjustedCues(item.chapter_cues).merge_short_chapters(1)
    adjusted = adjusted.truncate_titles(
        PEERTUBE_MAX_TITLE_LENGTH, f"titles were cut to {PEERTUBE_MAX_TITLE_LENGTH} characters"
    )
    chapters = [{"timecode": cue.start_s, "title": cue.text} for cue in adjusted.cues]
    return RenderedText(_format_json({"chapters": chapters}), adjusted.changes)


def render_kaltura(item: ExportItem) -> RenderedText:
    return RenderedText(xml_formats.format_xml(xml_formats.build_kaltura_scenes(item)))


def render_panopto(item: ExportItem) -> RenderedText:
    return RenderedText(xml_formats.format_xml(xml_formats.build_panopto_session(item)))


def render_opencast(item: ExportItem) -> RenderedText:
    return RenderedText(xml_formats.format_xml(xml_formats.build_opencast_catalog(item)))


def render_json(item: ExportItem) -> RenderedText:
    metadata = {name: getattr(item.report, name) for name in ("video_id", "platform_id", "duration_s", "language")}
    return RenderedText(_format_json({**metadata, "chapters": build_chapter_rows(item.chapters)}))


def render_csv(item: ExportItem) -> RenderedText:
    """`platform_id` is last, so that the other columns keep their released positions."""
    report = item.report
    rows = [
        {"video_id": report.video_id, **row, "platform_id": report.platform_id}
        for row in build_chapter_rows(item.chapters)
    ]
    return RenderedText(to_csv(list(rows[0]), rows))


#: Each format also needs a suffix in `store/export_ledger.py`, from which a scan recognizes its files.
RENDERERS: dict[str, Callable[[ExportItem], RenderedText]] = {
    "webvtt": render_webvtt,
    "youtube": render_youtube,
    "ffmetadata": render_ffmetadata,
    "podcast": render_podcast,
    "peertube": render_peertube,
    "kaltura": render_kaltura,
    "panopto": render_panopto,
    "opencast": render_opencast,
    "json": render_json,
    "csv": render_csv,
    "captions": render_captions,
}


def build_chapter_rows(chapters: list[Chapter]) -> list[dict[str, object]]:
    return [
        {"chapter": index, **{name: getattr(chapter, name) for name in CHAPTER_COLUMNS}}
        for index, chapter in enumerate(chapters)
    ]


def _format_track(cues: list[Cue]) -> str:
    blocks = (
        f"{format_timestamp(cue.start_s)} --> {format_timestamp(cue.end_s)}\n{html.escape(cue.text, quote=False)}\n"
        for cue in cues
    )
    return "\n".join(["WEBVTT\n", *blocks])


def _format_json(document: object) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
