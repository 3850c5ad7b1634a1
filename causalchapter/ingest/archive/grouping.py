"""Groups files into lectures by their names."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from causalchapter.ingest.archive import filenames
from causalchapter.ingest.archive.filenames import ParsedStem, get_suffix, normalize_stem, parse_stem
from causalchapter.records.lecture_files import MISSING_VERSION, FileEntry, LectureFiles, SubtitleFile

#: Subtitles in these directories belong to recordings in MEDIA_DIRECTORIES, relative to the same parent.
SUBTITLE_DIRECTORIES = ("subs", "subtitles", "captions", "transcripts")
MEDIA_DIRECTORIES = ("", "videos/", "video/", "media/")
MAX_TYPESCRIPT_BYTES = 128 * 1024
#: The size of an MPEG transport stream is a multiple of one of these.
TRANSPORT_PACKET_BYTES = (188, 192)


class MediaStream(NamedTuple):
    #: As returned by `parse_stream_role`.
    role: str
    entry: FileEntry


class LabelFile(NamedTuple):
    stem: str
    entry: FileEntry


class LectureGrouper:
    """`packaged` lectures are already grouped. Subtitles and labels may still be added to them.

    `has_speech` reads a file whose name does not tell whether it is captions. `sidecar_directories` gives, by video_id,
    the directory of a lecture's captions if that is not the directory of its recording.
    """

    def __init__(
        self,
        entries: Iterable[FileEntry],
        packaged: Iterable[LectureFiles] = (),
        has_speech: Callable[[FileEntry], bool] = lambda entry: False,
        sidecar_directories: Mapping[str, str] | None = None,
    ) -> None:
        self._has_speech = has_speech
        self._sidecar_directories = sidecar_directories or {}
        self.skip_reasons: dict[str, str] = {}
        self._lectures_by_id: dict[str, LectureFiles] = {}
        # The inner dictionaries are keyed by video_id.
        self._lectures_by_stem: dict[str, dict[str, LectureFiles]] = defaultdict(dict)
        self._lectures_by_directory: dict[str, dict[str, LectureFiles]] = defaultdict(dict)

        packaged_names: set[str] = set()
        for lecture in packaged:
            self._register_lecture(lecture, lecture.recordings)
            packaged_names.update(entry.name for entry in lecture.recordings)
            packaged_names.update(file.entry.name for file in lecture.subtitles)

        ungrouped = [entry for entry in entries if entry.name not in packaged_names]
        media, subtitles, labels = self._classify_entries(ungrouped)
        self._add_media(media)
        self._add_subtitles(self._remove_sidecar_files(subtitles, labels))
        for stem, entry in labels:
            lecture, _ = self._resolve_lecture(stem, list(parse_stem(stem)))
            lecture.labels.append(entry)

        self.lectures = [self._lectures_by_id[video_id] for video_id in sorted(self._lectures_by_id)]
        for lecture in self.lectures:
            lecture.course = lecture.course or _get_directory(lecture.video_id) or None
            if match := filenames.YOUTUBE_ID_PATTERN.search(lecture.video_id):
                lecture.platform_id = match[1]

    def _classify_entries(self, entries: list[FileEntry]) -> tuple[list[FileEntry], list[FileEntry], list[LabelFile]]:
        """Returns the media, subtitle and label files, and records a skip reason for every other entry."""
        media = []
        subtitles = []
        labels = []
        playlist_directories = {_get_directory(entry.name) for entry in entries if get_suffix(entry.name) == ".m3u8"}
        for entry in sorted(entries, key=lambda entry: entry.name):
            suffix = get_suffix(entry.name)
            if reason := filenames.get_skip_reason(entry.name):
                self.skip_reasons[entry.name] = reason
            elif filenames.split_sidecar_suffix(entry.name):
                subtitles.append(entry)
            elif stem_and_suffix := filenames.split_label_suffix(entry.name):
                labels.append(LabelFile(stem_and_suffix[0], entry))
            elif suffix == ".ts" and _get_directory(entry.name) in playlist_directories:
                self.skip_reasons[entry.name] = "a segment of a playlist; join the segments into one file"
            elif suffix in (".ts", ".mts") and _is_typescript_size(entry.size):
                self.skip_reasons[entry.name] = "TypeScript, by its size, and no transport stream"
            elif suffix in filenames.MEDIA_SUFFIXES:
                media.append(entry)
            elif suffix in filenames.ALL_SUBTITLE_SUFFIXES:
                subtitles.append(entry)
            elif entry.version == MISSING_VERSION:
                self.skip_reasons[entry.name] = "a broken link"
            else:
                self.skip_reasons[entry.name] = "neither a recording, nor captions, nor chapters"
        return media, subtitles, labels

    def _remove_sidecar_files(self, entries: list[FileEntry], labels: list[LabelFile]) -> list[FileEntry]:
        """Returns the `entries` that are captions. The others are appended to `labels`, or skipped.

        "a-sprites.vtt" is the captions of a recording "a-sprites", or else a sidecar file of a lecture "a".
        If neither exists, its content decides.
        """
        sidecars = {entry: split for entry in entries if (split := filenames.split_sidecar_suffix(entry.name))}
        if not sidecars:
            return entries
        subtitles = [entry for entry in entries if entry not in sidecars]
        subtitle_stems = {
            parsed.stem
            for entry in subtitles
            if get_suffix(entry.name) not in filenames.AMBIGUOUS_SUFFIXES
            for parsed in parse_stem(_get_stem(entry))
        }
        for entry, (owner_stem, skip_reason) in sidecars.items():
            stems = (parsed.stem for parsed in parse_stem(_get_stem(entry)))
            longer_stems = [stem for stem in stems if len(stem) > len(owner_stem)]
            has_owner = owner_stem in subtitle_stems or self._find_lecture_with_media(owner_stem)
            if any(map(self._find_lecture_with_media, longer_stems)) or (not has_owner and self._has_speech(entry)):
                subtitles.append(entry)
            elif skip_reason:
                self.skip_reasons[entry.name] = skip_reason
            else:
                labels.append(LabelFile(owner_stem, entry))
        labels.sort(key=lambda label: label.entry.name)
        return sorted(subtitles, key=lambda entry: entry.name)

    def _register_lecture(self, lecture: LectureFiles, recordings: list[FileEntry]) -> LectureFiles:
        """Returns `lecture`. If its video_id is in use, sets an error on the existing lecture and returns that."""
        if existing := self._lectures_by_id.get(lecture.video_id):
            existing.error = _format_id_conflict([*existing.recordings, *recordings])
            self.skip_reasons |= {entry.name: existing.error for entry in recordings}
            return existing
        self._lectures_by_id[lecture.video_id] = lecture
        for stem in (lecture.video_id, *map(_get_stem, recordings)):
            self._lectures_by_stem[normalize_stem(stem)][lecture.video_id] = lecture
        if recordings:
            directory = self._sidecar_directories.get(lecture.video_id, _get_directory(recordings[0].name))
            self._lectures_by_directory[directory][lecture.video_id] = lecture
        return lecture

    def _add_media(self, entries: list[FileEntry]) -> None:
        streams_by_stem: dict[str, list[MediaStream]] = defaultdict(list)
        for entry in entries:
            lecture_stem, role = filenames.parse_stream_role(_get_stem(entry))
            streams_by_stem[lecture_stem].append(MediaStream(role, entry))

        for lecture_stem, streams in streams_by_stem.items():
            roles = {stream.role for stream in streams}
            # A word such as "camera" denotes a role only if a sibling file has a different role.
            has_complementary_roles = len(roles) > 1 and "slides" in roles
            if roles == {""} or has_complementary_roles or filenames.ZOOM_CLOUD_PATTERN.fullmatch(lecture_stem):
                first_stream = min(streams, key=lambda stream: stream.role)
                self._add_streams(lecture_stem or _get_stem(first_stream.entry), streams)
            else:
                for stem in sorted({_get_stem(entry) for _, entry in streams}):
                    same_stem = [MediaStream("", entry) for _, entry in streams if _get_stem(entry) == stem]
                    self._add_streams(stem, same_stem)

    def _add_streams(self, video_id: str, streams: list[MediaStream]) -> None:
        """Registers one lecture that consists of `streams`."""
        videos: dict[str, list[FileEntry]] = defaultdict(list)
        audio_files = []
        for role, entry in streams:
            if filenames.is_video_name(entry.name):
                videos[role].append(entry)
            else:
                audio_files.append(entry)

        main_files = videos[""] or videos["presenter"] or videos["extra"] or audio_files or videos["slides"]
        # Zoom's main view already shows the slides.
        is_zoom_main_view = main_files is videos[""] and filenames.ZOOM_CLOUD_PATTERN.fullmatch(video_id)
        slide_files = [] if main_files is videos["slides"] or is_zoom_main_view else videos["slides"]

        lecture = LectureFiles(video_id, main_files[0])
        if slide_files:
            lecture.slides = slide_files[0]
            lecture.is_paired_by_name = True
        if audio_files and main_files is not audio_files:
            lecture.sound = audio_files[0]
        if len(main_files) > 1:
            lecture.error = _format_id_conflict(main_files)
        elif len(slide_files) > 1:
            lecture.error = _format_id_conflict(slide_files)

        entries = [stream.entry for stream in streams]
        reason = lecture.error or f"another view of {video_id}"
        self.skip_reasons |= {entry.name: reason for entry in entries if entry not in lecture.recordings}
        self._register_lecture(lecture, entries)

    def _add_subtitles(self, entries: list[FileEntry]) -> None:
        """Appends each lecture's subtitle files in order of preference."""
        parses_by_entry = {entry: list(parse_stem(_get_stem(entry))) for entry in entries}
        files_by_id: dict[str, list[SubtitleFile]] = defaultdict(list)
        sort_keys = {}
        for entry, parses in _confirm_language_tags(parses_by_entry).items():
            lecture, parsed = self._resolve_lecture(_get_stem(entry), parses)
            suffix = get_suffix(entry.name)
            is_ambiguous = suffix in filenames.AMBIGUOUS_SUFFIXES
            format_rank = filenames.ALL_SUBTITLE_SUFFIXES.index(suffix)
            sort_keys[entry] = (parsed.is_automatic, is_ambiguous, format_rank, len(entry.name))
            files_by_id[lecture.video_id].append(SubtitleFile(entry, parsed.language_tag, is_ambiguous))
            if not lecture.language:
                lecture.language = parsed.language_tag if parsed.is_original else None
        for video_id, files in files_by_id.items():
            self._lectures_by_id[video_id].subtitles += sorted(files, key=lambda file: sort_keys[file.entry])

    def _resolve_lecture(self, stem: str, parses: list[ParsedStem]) -> tuple[LectureFiles, ParsedStem]:
        """Returns the lecture of a sidecar file, and the parse of its `stem` that applies.

        If no recording matches, the lecture has no media, and is created if necessary.
        """
        for parsed in parses:
            if lecture := self._find_lecture_with_media(parsed.stem):
                return lecture, parsed

        # A generic name, such as "captions" or "en", belongs to the only recording in its directory.
        shortest = parses[-1]
        basename = shortest.stem.rpartition("/")[2]
        siblings = self._lectures_by_directory.get(_get_directory(stem), {})
        if len(siblings) == 1:
            language_code = filenames.get_language_code(basename)
            if language_code or basename.lower() in {*filenames.SUBTITLE_KEYWORDS, "chapters"}:
                (lecture,) = siblings.values()
                return lecture, replace(shortest, language_tag=shortest.language_tag or language_code)

        unambiguous_parses = [parsed for parsed in parses if parsed.is_unambiguous]
        shortest = unambiguous_parses[-1]
        for parsed in reversed(unambiguous_parses):
            if parsed.stem in self._lectures_by_id:
                return self._lectures_by_id[parsed.stem], shortest
        return self._register_lecture(LectureFiles(shortest.stem), []), shortest

    def _find_lecture_with_media(self, sidecar_stem: str) -> LectureFiles | None:
        for stem in _list_media_stems(sidecar_stem):
            lectures = self._lectures_by_stem.get(normalize_stem(stem), {})
            lecture = next(iter(lectures.values())) if len(lectures) == 1 else lectures.get(stem)
            if lecture and lecture.media:
                return lecture
        return None


def _confirm_language_tags(parses_by_entry: dict[FileEntry, list[ParsedStem]]) -> dict[FileEntry, list[ParsedStem]]:
    """Marks a qualifier such as "-de" as unambiguous where other files confirm that it is a language.

    They do if the same stem also occurs with "-en", or if all subtitle files in the directory have that qualifier.
    This matters only for subtitles without a recording.
    """
    tags_by_stem = defaultdict(set)
    tags_by_directory = defaultdict(list)
    for entry, parses in parses_by_entry.items():
        tagged = next((parsed for parsed in parses if parsed.language_tag), ParsedStem(""))
        tags_by_stem[tagged.stem].add(tagged.language_tag)
        if get_suffix(entry.name) not in filenames.AMBIGUOUS_SUFFIXES:
            tags_by_directory[_get_directory(entry.name)].append(tagged.language_tag)
    common_tags = {
        directory: tags[0] for directory, tags in tags_by_directory.items() if len(tags) > 1 and len(set(tags)) == 1
    }

    def confirm_tag(entry: FileEntry, parsed: ParsedStem) -> ParsedStem:
        if not parsed.language_tag or parsed.stem not in tags_by_stem:
            return parsed
        if "en" in tags_by_stem[parsed.stem] or common_tags.get(_get_directory(entry.name)) == parsed.language_tag:
            return replace(parsed, is_unambiguous=True)
        return parsed

    return {entry: [confirm_tag(entry, parsed) for parsed in parses] for entry, parses in parses_by_entry.items()}


def _list_media_stems(sidecar_stem: str) -> list[str]:
    """Returns the stems that the recording of a sidecar file may have."""
    *directories, basename = sidecar_stem.split("/")
    if not directories or directories[-1].lower() not in SUBTITLE_DIRECTORIES:
        return [sidecar_stem]
    parent = "".join(f"{directory}/" for directory in directories[:-1])
    return [sidecar_stem, *(parent + directory + basename for directory in MEDIA_DIRECTORIES)]


def _is_typescript_size(size: int) -> bool:
    return size < MAX_TYPESCRIPT_BYTES and all(size % packet_size != 0 for packet_size in TRANSPORT_PACKET_BYTES)


def _format_id_conflict(entries: list[FileEntry]) -> str:
    names = " and ".join(sorted(entry.name for entry in entries))
    return f"{names} would share one id; move all but one, or say which is which in a manifest"


def _get_stem(entry: FileEntry) -> str:
    suffix = get_suffix(entry.name)
    return entry.name[: -len(suffix)] if suffix else entry.name


def _get_directory(name: str) -> str:
    return name.rpartition("/")[0]
