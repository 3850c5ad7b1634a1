"""The group of input files that makes up one lecture."""

from dataclasses import dataclass, field

#: The version of a link whose target does not exist.
MISSING_VERSION = "missing"


@dataclass(frozen=True)
class FileEntry:
    name: str
    size: int
    #: Changes whenever the content may have changed. It only says when to hash the file again.
    version: str


@dataclass(frozen=True)
class SubtitleFile:
    entry: FileEntry
    #: The language in the filename, if any. The language detected in the text overrides it.
    language_tag: str = ""
    #: Other formats share its suffix, as with .json, so it may hold no subtitles.
    is_ambiguous: bool = False


@dataclass
class LectureFiles:
    """Mutable only while the scan groups the files."""

    video_id: str
    #: The recording whose timeline the chapters use.
    media: FileEntry | None = None
    #: A second stream that supplies the frames, and its start on that timeline.
    slides: FileEntry | None = None
    slides_offset_s: float = 0.0
    #: Only the filenames say that `media` and `slides` belong together.
    is_paired_by_name: bool = False
    #: A separate audio file, used if `media` has no audio.
    sound: FileEntry | None = None
    #: In order of preference.
    subtitles: list[SubtitleFile] = field(default_factory=list)
    labels: list[FileEntry] = field(default_factory=list)
    #: Chapters written in a manifest's cell, in the format of a `.chapters.txt`.
    manifest_chapters: str | None = None
    #: The granularity settings that a manifest gives this lecture.
    granularity: dict[str, float] = field(default_factory=dict)
    #: The spoken language, from a manifest or from yt-dlp's filenames.
    language: str | None = None
    course: str | None = None
    platform_id: str | None = None
    #: Why the files cannot be used.
    error: str | None = None

    @property
    def recordings(self) -> list[FileEntry]:
        return [entry for entry in (self.media, self.sound, self.slides) if entry]

    @property
    def subtitle_entries(self) -> list[FileEntry]:
        return [file.entry for file in self.subtitles]

    @property
    def input_bytes(self) -> int:
        return sum(entry.size for entry in self.recordings or self.subtitle_entries)

    @property
    def has_subtitles(self) -> bool:
        return not all(file.is_ambiguous for file in self.subtitles)

    @property
    def has_several_languages(self) -> bool:
        return len({file.language_tag for file in self.subtitles}) > 1

    @property
    def is_lecture(self) -> bool:
        """False for labels alone, and for an ambiguous file alone."""
        return bool(self.media or self.has_subtitles or self.error)
