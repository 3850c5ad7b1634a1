"""Reads a lecture's labels from the first of its sources that has any."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from causalchapter.errors import InputError, prefix_errors, raise_if_errors
from causalchapter.ingest.archive.filenames import LABEL_SUFFIXES, get_suffix, split_label_suffix
from causalchapter.ingest.labels import formats
from causalchapter.ingest.labels.chapter_lists import parse_chapter_list, parse_description
from causalchapter.ingest.labels.label import Label
from causalchapter.ingest.media.container import open_recording
from causalchapter.records.chapter import Chapter, ChapterMarker
from causalchapter.records.lecture_files import FileEntry, LectureFiles
from causalchapter.store.filesystem import ReadableFileSystem
from causalchapter.store.locations import read_text_file, resolve_location
from causalchapter.text.decoding import decode_lines

PARSERS: dict[str, Callable[[list[str]], list[Label]]] = {
    ".chapters.txt": parse_chapter_list,
    ".chapters.vtt": formats.parse_webvtt,
    ".ffmetadata": formats.parse_ffmetadata,
    ".ffmeta": formats.parse_ffmetadata,
    ".info.json": formats.parse_info_json,
    ".description": parse_description,
    ".info.txt": parse_description,
}
#: A first chapter that starts earlier than this is moved to 0.
START_TOLERANCE_S = 1.0
MAX_LISTED_IDS = 10

#: Takes the id of a lecture without labels, and the error if its recording cannot be read.
SkipCallback = Callable[[str, str | None], None]


@dataclass(frozen=True)
class LectureLabels:
    source_name: str
    markers: list[Label]

    def to_chapters(self, duration_s: float) -> list[Chapter]:
        """Returns the chapters as labeled, so the first may start after 0."""
        with prefix_errors(self.source_name):
            formats.validate_labels(self.markers, duration_s)
        starts = [marker.start_s for marker in self.markers]
        if starts[0] < START_TOLERANCE_S:
            starts[0] = 0.0
        ends = [*starts[1:], duration_s]
        return [
            Chapter(start_s, end_s, title=marker.title)
            for start_s, end_s, marker in zip(starts, ends, self.markers, strict=True)
        ]


def read_labels(
    files: ReadableFileSystem, lecture: LectureFiles, embedded_markers: list[ChapterMarker] | None = None
) -> LectureLabels | None:
    """`embedded_markers` are the chapters in the lecture's recording, if the caller has already read them."""
    for source_name, read_source in _iterate_sources(files, lecture, embedded_markers):
        with prefix_errors(source_name):
            if labels := read_source():
                formats.validate_labels(labels)
                return LectureLabels(source_name, labels)
    return None


def read_all_labels(
    files: ReadableFileSystem,
    lectures: list[LectureFiles],
    skip_unlabelled: bool,
    on_skip: SkipCallback | None = None,
) -> dict[str, LectureLabels]:
    """Returns the labels by video_id. Reports the errors of all lectures in one InputError."""
    labels_by_id = {}
    errors = []
    for lecture in lectures:
        try:
            labels, lecture_error = _read_labels_or_error(files, lecture)
        except InputError as error:
            errors.append(str(error))
            continue
        if labels:
            labels_by_id[lecture.video_id] = labels
        elif lecture.is_lecture and not skip_unlabelled:
            message = f"{lecture.video_id}.chapters.txt: missing; add it, or pass --skip-unlabelled"
            errors.append(lecture_error or message)
        elif lecture.is_lecture and on_skip:
            on_skip(lecture.video_id, lecture_error)
    raise_if_errors(errors)
    if not labels_by_id:
        raise InputError(f"{files.uri}: no lecture has labels, such as ID.chapters.txt")
    return labels_by_id


def describe_skipped_lectures(errors_by_id: dict[str, str | None]) -> list[str]:
    """Returns a line for each unreadable lecture, and one for all the others."""
    lines = [f"Skipped {key}, which has no readable labels: {error}" for key, error in errors_by_id.items() if error]
    if unlabelled_ids := [video_id for video_id, error in errors_by_id.items() if not error]:
        unlisted_count = len(unlabelled_ids[MAX_LISTED_IDS:])
        suffix = f" and {unlisted_count:,} more" if unlisted_count else ""
        lines.append(f"Skipped for lack of labels: {', '.join(unlabelled_ids[:MAX_LISTED_IDS])}{suffix}")
    return lines


def _read_labels_or_error(files: ReadableFileSystem, lecture: LectureFiles) -> tuple[LectureLabels | None, str | None]:
    """An invalid label file raises InputError, whereas an unreadable recording only has no labels."""
    if labels := read_labels(files, lecture, embedded_markers=[]):
        return labels, None
    try:
        return read_labels(files, lecture), lecture.error
    except InputError as error:
        return None, str(error)


def _iterate_sources(
    files: ReadableFileSystem, lecture: LectureFiles, embedded_markers: list[ChapterMarker] | None
) -> Iterator[tuple[str, Callable[[], list[Label]]]]:
    """Yields the name of each source and a function that reads it, in order of preference."""
    if lecture.manifest_chapters:
        lines = lecture.manifest_chapters.splitlines()
        yield f"the manifest's chapters of {lecture.video_id}", partial(parse_chapter_list, lines)
    for entry in sorted(lecture.labels, key=lambda entry: LABEL_SUFFIXES.index(_detect_format(entry))):
        yield entry.name, partial(_read_label_file, files, entry)
    if lecture.media:
        if embedded_markers is None:
            yield lecture.media.name, partial(_read_embedded_labels, files, lecture.media)
        else:
            yield lecture.media.name, partial(formats.convert_markers, embedded_markers)


def _detect_format(entry: FileEntry) -> str:
    """Returns a key of PARSERS."""
    if stem_and_suffix := split_label_suffix(entry.name):
        return stem_and_suffix[1]
    # A manifest may refer to a label file with any name.
    return {".vtt": ".chapters.vtt", ".json": ".info.json"}.get(get_suffix(entry.name), ".chapters.txt")


def _read_label_file(files: ReadableFileSystem, entry: FileEntry) -> list[Label]:
    parse = PARSERS[_detect_format(entry)]
    return parse(decode_lines(read_text_file(files, entry)))


def _read_embedded_labels(files: ReadableFileSystem, entry: FileEntry) -> list[Label]:
    files, name = resolve_location(files, entry.name)
    with files.open(name) as file, open_recording(file) as recording:
        return formats.convert_markers(recording.read_chapter_markers())
