"""Reads the lectures that a platform's XML manifest describes: Panopto's `ucs.xml` and Opencast's media package."""

import posixpath
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from causalchapter.errors import InputError
from causalchapter.ingest.archive import filenames
from causalchapter.records.lecture_files import FileEntry, LectureFiles, SubtitleFile
from causalchapter.store.filesystem import ReadableFileSystem
from causalchapter.store.locations import read_text_file
from causalchapter.text.decoding import decode_lines
from causalchapter.text.parsers import parse_xml

PACKAGE_NAME_PATTERN = re.compile(r"(?:^|/)(?:ucs|manifest|mediapackage|upload_manifest\w*)\.xml$", re.IGNORECASE)
ISO_DURATION_PATTERN = re.compile(r"P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?")
#: Only this many trailing path components of a member's URL are matched against the listing.
MAX_PATH_COMPONENTS = 8

type Role = Literal["presenter", "slides", "subtitles"]


@dataclass(frozen=True)
class PackageMember:
    role: Role
    url: str
    start_s: float = 0.0


def read_packaged_lectures(files: ReadableFileSystem, entries: list[FileEntry]) -> dict[str, LectureFiles]:
    """Returns the lectures keyed by the name of their XML file."""
    listing = {entry.name: entry for entry in entries}
    packages = [
        entry
        for entry in entries
        if PACKAGE_NAME_PATTERN.search(entry.name) and not filenames.get_skip_reason(entry.name)
    ]
    with ThreadPoolExecutor(16) as pool:
        lectures = pool.map(lambda package: _read_package(files, package, listing), packages)
        return {package.name: lecture for package, lecture in zip(packages, lectures, strict=True) if lecture}


def _read_package(files: ReadableFileSystem, package: FileEntry, listing: dict[str, FileEntry]) -> LectureFiles | None:
    directory = posixpath.dirname(package.name)
    try:
        root = parse_xml(decode_lines(read_text_file(files, package)))
        members = _parse_members(root)
    except (InputError, OSError) as error:
        if package.name.lower().endswith("manifest.xml"):  # Many unrelated programs use this name.
            return None
        return LectureFiles(directory or package.name, error=f"{package.name}: {error}")

    resolved = [(member, entry) for member in members if (entry := _resolve_url(member.url, directory, listing))]
    presenter_streams = [(member, entry) for member, entry in resolved if member.role == "presenter"]
    slide_streams = [(member, entry) for member, entry in resolved if member.role == "slides"]
    main_streams = presenter_streams or slide_streams
    if not main_streams:
        return None

    main_member, media = main_streams[0]
    video_id = directory or posixpath.splitext(media.name)[0]
    lecture = LectureFiles(video_id, media, platform_id=root.get("id"))
    if presenter_streams and slide_streams:
        slides_member, slides = slide_streams[0]
        lecture.slides = slides
        lecture.slides_offset_s = slides_member.start_s - main_member.start_s
    lecture.subtitles = [SubtitleFile(entry) for member, entry in resolved if member.role == "subtitles"]
    return lecture


def _resolve_url(url: str, directory: str, listing: dict[str, FileEntry]) -> FileEntry | None:
    """Matches the longest path suffix of `url`. The result is always in `listing` and below `directory`."""
    components = [component for component in re.split(r"[/\\]", url.strip()) if component not in ("", ".", "..")]
    components = components[-MAX_PATH_COMPONENTS:]
    for start_index in range(len(components)):
        path = posixpath.join(directory, *components[start_index:])
        for name in (path, unquote(path)):
            if name in listing:
                return listing[name]
    return None


def _parse_members(root: Element) -> list[PackageMember]:
    if root.tag == "session":
        return list(_parse_panopto_members(root))
    if root.tag == "mediapackage":
        return list(_parse_opencast_members(root))
    return []


def _parse_panopto_members(root: Element) -> Iterator[PackageMember]:
    for video in root.iter("video"):
        start_s = _parse_start_time(video.findtext("start", "PT0S").strip())
        is_secondary = video.findtext("type", "").strip().lower() == "secondary"
        url = video.findtext("file") or video.findtext("filename", "")
        yield PackageMember("slides" if is_secondary else "presenter", url, start_s)
        for transcript in video.iter("transcript"):
            yield PackageMember("subtitles", transcript.findtext("file", ""))


def _parse_start_time(text: str) -> float:
    """Converts an ISO 8601 duration to seconds."""
    match = ISO_DURATION_PATTERN.fullmatch(text)
    if not match:
        raise InputError(f"{text[:40]!r} is not a start such as PT5S")
    days, hours, minutes, seconds = (float(group or 0) for group in match.groups())
    return 86400 * days + 3600 * hours + 60 * minutes + seconds


def _parse_opencast_members(root: Element) -> Iterator[PackageMember]:
    for element in root.iter():
        flavor = element.get("type", "").partition("/")[0]
        url = element.findtext("url", "").strip()
        if flavor == "captions":
            yield PackageMember("subtitles", url)
        elif element.tag == "track" and filenames.get_suffix(url) in filenames.MEDIA_SUFFIXES:
            yield PackageMember("slides" if flavor == "presentation" else "presenter", url)
