"""The XML documents that Kaltura, Panopto and Opencast import."""

import posixpath
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from causalchapter.errors import InputError
from causalchapter.export.item import ExportItem, to_one_line
from causalchapter.ingest.archive.filenames import AUDIO_SUFFIXES, get_suffix
from causalchapter.text.timestamps import format_timestamp

KALTURA_CHAPTER_SUBTYPE = "2"
KALTURA_MAX_ENTRY_ID_LENGTH = 20
#: `sceneStartTime` is an `xs:time`.
KALTURA_MAX_START_S = 24 * 3600
PANOPTO_NAMESPACE = "http://tempuri.org/UniversalCaptureSpecification/v1"
MPEG7_ATTRIBUTES = {"xmlns": "urn:mpeg:mpeg7:schema:2001", "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance"}
#: Opencast rejects a decomposition without `criteria`.
MPEG7_DECOMPOSITION_ATTRIBUTES = {"criteria": "temporal", "gap": "false", "overlap": "false"}


def build_kaltura_scenes(item: ExportItem) -> Element:
    """The document that the API's `cuePoint.addFromBulk` takes."""
    scenes = _build_cue_points(item)
    for scene in scenes:
        scene.set("entryId", _get_entry_id(item))
    return scenes


def build_kaltura_item(item: ExportItem) -> Element:
    """An item of a bulk upload. One that violated the schema would make Kaltura reject the whole file."""
    entry_id = _get_entry_id(item)
    if len(entry_id) > KALTURA_MAX_ENTRY_ID_LENGTH:
        raise InputError(
            f"platform_id {entry_id} is no Kaltura id: it exceeds {KALTURA_MAX_ENTRY_ID_LENGTH} characters"
        )
    if item.chapters[-1].start_s >= KALTURA_MAX_START_S:
        raise InputError("Kaltura accepts no chapter that starts after 24 hours")
    scenes = _build_cue_points(item)
    for number, scene in enumerate(scenes, 1):
        # Kaltura looks up these names across the entries of one upload, so they include the entry's id.
        scene.set("systemName", f"{entry_id}-chapter-{number}")
    element = _append_fields(Element("item"), action="update", entryId=entry_id)
    element.append(scenes)
    return element


def build_kaltura_bulk_upload(items: list[Element]) -> Element:
    root = Element("mrss")
    SubElement(root, "channel").extend(items)
    return root


def build_panopto_session(item: ExportItem) -> Element:
    """A manifest in Panopto's Universal Capture Specification, whose schema fixes the order of a video's fields."""
    report = item.report
    if not report.media:
        raise InputError("Panopto imports chapters only together with a recording, and this lecture has none")
    session = _append_fields(Element("Session", xmlns=PANOPTO_NAMESPACE), Title=item.name)
    videos = SubElement(session, "Videos")
    session_start_s = min(0, report.slides_offset_s) if report.slides else 0

    def append_video(name: str, offset_s: float) -> Element:
        start = _format_duration(offset_s - session_start_s)
        return _append_fields(SubElement(videos, "Video"), Start=start, File=to_one_line(posixpath.basename(name)))

    primary_video = append_video(report.media, 0)
    contents = SubElement(primary_video, "TableOfContents")
    for chapter, cue in zip(item.chapters, item.chapter_cues, strict=True):
        entry = SubElement(contents, "Entry")
        _append_fields(entry, Title=cue.text, Description=to_one_line(chapter.summary))
        _append_fields(entry, Time=_format_duration(cue.start_s))
    _append_fields(primary_video, Type="Audio" if get_suffix(report.media) in AUDIO_SUFFIXES else "Primary")
    if report.slides:
        _append_fields(append_video(report.slides, report.slides_offset_s), Type="Secondary")
    return session


def build_opencast_catalog(item: ExportItem) -> Element:
    """An MPEG-7 catalog with a video segment for each chapter, and the chapter's title as the segment's text."""
    root = Element("Mpeg7", MPEG7_ATTRIBUTES)
    description = SubElement(root, "Description", {"xsi:type": "ContentEntityType"})
    video = SubElement(SubElement(description, "MultimediaContent", {"xsi:type": "VideoType"}), "Video", id="chapters")
    _append_media_time(video, 0, item.chapters[-1].end_s)
    segments = SubElement(video, "TemporalDecomposition", MPEG7_DECOMPOSITION_ATTRIBUTES)
    for number, cue in enumerate(item.chapter_cues, 1):
        segment = SubElement(segments, "VideoSegment", id=f"segment-{number}")
        _append_media_time(segment, cue.start_s, cue.end_s)
        regions = SubElement(segment, "SpatioTemporalDecomposition", gap="true", overlap="false")
        _append_fields(SubElement(regions, "VideoText", id=f"text-{number}"), Text=cue.text)
    return root


def format_xml(root: Element) -> str:
    indent(root)
    return tostring(root, "utf-8", xml_declaration=True).decode() + "\n"


def _get_entry_id(item: ExportItem) -> str:
    if not (entry_id := to_one_line(item.report.platform_id)):
        raise InputError("Kaltura needs the entry's id; give it as platform_id in a manifest")
    return entry_id


def _build_cue_points(item: ExportItem) -> Element:
    scenes = Element("scenes")
    for chapter, cue in zip(item.chapters, item.chapter_cues, strict=True):
        _append_fields(
            SubElement(scenes, "scene-thumb-cue-point"),
            sceneStartTime=format_timestamp(cue.start_s),
            title=cue.text,
            description=to_one_line(chapter.summary),
            subType=KALTURA_CHAPTER_SUBTYPE,
        )
    return scenes


def _append_media_time(parent: Element, start_s: float, end_s: float) -> None:
    """MPEG-7 gives a fraction of a second as its numerator, `F` and its denominator."""
    start_time, start_ms = format_timestamp(start_s).split(".")
    duration, duration_ms = format_timestamp(round(end_s, 3) - round(start_s, 3)).split(".")
    hours, minutes, seconds = duration.split(":")
    _append_fields(
        SubElement(parent, "MediaTime"),
        MediaRelTimePoint=f"T{start_time}:{int(start_ms)}F1000",
        MediaDuration=f"PT{hours}H{minutes}M{seconds}S{int(duration_ms)}N1000F",
    )


def _append_fields(parent: Element, **texts_by_tag: str) -> Element:
    """Returns `parent`."""
    for tag, text in texts_by_tag.items():
        SubElement(parent, tag).text = text
    return parent


def _format_duration(seconds: float) -> str:
    return f"PT{seconds:.3f}S"
