"""Classifies files by name, and parses the qualifiers in a stem."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from string import ascii_lowercase

import langcodes

VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".3gp", ".f4v", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts",
    ".mpg", ".mpeg", ".vob", ".flv", ".wmv", ".asf", ".ogv", ".mxf",
)  # fmt: skip
AUDIO_SUFFIXES = (
    ".wav", ".flac", ".aif", ".aiff", ".m4a", ".m4b", ".mka", ".opus", ".ogg", ".oga", ".mp3", ".aac", ".wma", ".amr",
)  # fmt: skip
MEDIA_SUFFIXES = VIDEO_SUFFIXES + AUDIO_SUFFIXES
#: In order of preference, the most reliable format first.
SUBTITLE_SUFFIXES = (
    ".vtt", ".webvtt", ".srt", ".sbv", ".ttml", ".dfxp", ".itt", ".sjson", ".json3", ".srv3", ".srv2", ".srv1", ".ytt",
    ".scc",
)  # fmt: skip
STYLED_SUBTITLE_SUFFIXES = (".ass", ".ssa", ".smi", ".sami")
#: Used by subtitles and by other file types.
AMBIGUOUS_SUFFIXES = (".json", ".xml", ".tsv", ".csv")
ALL_SUBTITLE_SUFFIXES = SUBTITLE_SUFFIXES + STYLED_SUBTITLE_SUFFIXES + AMBIGUOUS_SUFFIXES
#: Files that may contain a lecture's chapters, in order of preference: dedicated chapter files first.
LABEL_SUFFIXES = (".chapters.txt", ".chapters.vtt", ".ffmetadata", ".ffmeta", ".info.json", ".description", ".info.txt")

LANGUAGE_TAG_PATTERN = r"[a-z]{2}(?:[-_][a-z0-9]{2,4}){0,2}"
#: A WebVTT chapters track as players name it: x.chapters.en.vtt, x_chapters_en.vtt.
CHAPTER_TRACK_PATTERN = re.compile(
    rf"(?:[._-]chapters(?:[._-]{LANGUAGE_TAG_PATTERN})?|\.{LANGUAGE_TAG_PATTERN}\.chapters)\.vtt$", re.IGNORECASE
)
#: The ending of a sidecar file that is not speech. A lecture's own name may end likewise, as "05-sprites.vtt" does.
SIDECAR_SKIP_REASONS = {
    re.compile(pattern, re.IGNORECASE): reason
    for pattern, reason in {
        rf"[._-](?:descriptions?|thumbnails?|storyboard|sprites?)(?:[._-]{LANGUAGE_TAG_PATTERN})?\.vtt$": (
            "a track that is not speech"
        ),
        r"[ ._-]?(?:new|re)?chat\.json$": "a chat, not a transcript",
    }.items()
}
SKIP_REASONS = {
    re.compile(pattern, re.IGNORECASE): reason
    for pattern, reason in {
        r"(?:^|/)(?:__MACOSX|@eaDir|\$RECYCLE\.BIN|node_modules)/": "in a system directory",
        r"\.(?:part|ytdl|crdownload|temp\.\w+)$": "an unfinished download",
        r"\.(?:live_|re)?chat\.json$|(?:^|/)chat\.json$|chat\.txt$": "a chat, not a transcript",
        r"\.chapters\.(?:json|xml|csv)$": "exported chapters, not a transcript",
    }.items()
}

ZOOM_CLOUD_PATTERN = re.compile(
    r"(?P<stem>.*GMT\d{8}-\d{6}_[^/]*?)(?:_(?P<view>as|avo|gvo|gallery))?(?:_\d{3,4}x\d{3,4})?"
)
ZOOM_VIEW_ROLES = {None: "", "avo": "presenter", "as": "slides"}
ZOOM_LOCAL_AUDIO_PATTERN = re.compile(r"(?P<directory>.*/|)(?:audio(?P<number>\d{6,})|audio_only)")
STREAM_ROLE_PATTERN = re.compile(
    r"(?P<stem>.*?)(?:^|/|[ ._-]+)"
    r"(?:(?P<presenter>presenter|camera|speaker|webcams?|primary)|presentation|screen|slides|secondary|deskshare)"
    r"(?:[._-](?:source|delivery))?",
    re.IGNORECASE,
)
YOUTUBE_ID_PATTERN = re.compile(r"\[([\w-]{11})\]$")
#: yt-dlp appends a format id to the stems of video and audio files that it has not merged. YouTube's ids for these
#: have three digits, so a semester, as in "cs101.f23-lec01" or "cs101.f2023", does not match.
FORMAT_ID_PATTERN = re.compile(r"\.f(?:\d{3}(?:-(?:\d{1,2}|drc|sr|dash))*|(?:hls|dash)-[\w-]*)$")
#: YouTube's audio-only formats in WebM, and the audio renditions of HLS and DASH streams.
AUDIO_FORMAT_PATTERN = re.compile(r"\.f(?:17[12]|249|25[01]|600|(?:hls|dash)-[\w-]*audio)(?:[_-][\w-]*)?\.\w+$")

#: Qualifiers that describe the type of subtitles and do not identify the lecture.
SUBTITLE_KEYWORDS = {
    "transcript", "transcripts", "caption", "captions", "subtitles", "subs", "closed", "words", "sdh", "cc",
}  # fmt: skip
AUTOMATIC_KEYWORDS = {"auto", "asr", "autogen", "generated", "whisper", "whisperx", "orig", "cc", "forced"}
MAX_QUALIFIER_COUNT = 4
#: "x.pt-BR" and "x.en-orig".
DOTTED_LANGUAGE_PATTERN = re.compile(
    r"(?P<stem>.*[^/.])\.(?P<language>[a-z]{2,16})(?P<subtags>(?:[-_][\w-]{1,24})?)", re.IGNORECASE
)
#: "x-en", "x_pt_BR", "x (English)" and "x_English (United States)".
JOINED_LANGUAGE_PATTERN = re.compile(
    r"(?P<stem>.*?[^/ _-])(?:[_-]| - | ?[(\[])(?P<language>[A-Za-z]{2,16})"
    r"(?P<subtags>(?:[-_](?:[A-Z]{2}|Han[st]|419))?(?: \([^/()]{1,24}\))?[)\]]?)"
)
TRAILING_WORD_PATTERN = re.compile(r"(?P<stem>.*[^/ ._-])[ ._-]+\(?(?P<word>[A-Za-z]+)\)?")
DOTTED_QUALIFIER_PATTERN = re.compile(r"(?P<stem>.*[^/.])\.(?P<qualifier>[\w-]{1,24})")


def get_suffix(name: str) -> str:
    basename = name.rpartition("/")[2]
    _, dot, extension = basename.rpartition(".")
    return f".{extension.lower()}" if dot else ""


def is_video_name(name: str) -> bool:
    return get_suffix(name) in VIDEO_SUFFIXES and not AUDIO_FORMAT_PATTERN.search(name)


def split_label_suffix(name: str) -> tuple[str, str] | None:
    """Returns the stem and the item of LABEL_SUFFIXES that `name` corresponds to, or None for other files."""
    if name.rpartition("/")[2].lower() in ("chapters.txt", "chapters.vtt"):
        suffix = get_suffix(name)
        return name[: -len(suffix)], f".chapters{suffix}"
    if match := CHAPTER_TRACK_PATTERN.search(name):
        return name[: match.start()], ".chapters.vtt"
    for suffix in LABEL_SUFFIXES:
        if name.lower().endswith(suffix):
            return name[: -len(suffix)], suffix
    return None


def get_skip_reason(name: str) -> str | None:
    return next((reason for pattern, reason in SKIP_REASONS.items() if pattern.search(name)), None)


def split_sidecar_suffix(name: str) -> tuple[str, str | None] | None:
    """If `name` may be either a sidecar file or a lecture's own captions, returns its meaning as a sidecar file.

    That is the stem of its lecture, and the reason to skip it. The reason is None for a track of chapters.
    """
    for pattern, reason in SIDECAR_SKIP_REASONS.items():
        if match := pattern.search(name):
            return name[: match.start()], reason
    if (match := CHAPTER_TRACK_PATTERN.search(name)) and ".chapters" not in match[0].lower():
        return name[: match.start()], None
    return None


def normalize_stem(stem: str) -> str:
    """Returns a lookup key that ignores case and Unicode normalization, which vary by user and file system."""
    return unicodedata.normalize("NFC", stem).casefold()


def parse_stream_role(stem: str) -> tuple[str, str]:
    """Returns the stem of the lecture that a recording may be a stream of, and the stream's role.

    The role is "" (the main recording), "presenter", "slides" or "extra".
    """
    stem = re.sub(r"(?<=\])\.f\d{2,4}$", "", stem)  # The format id on yt-dlp's unmerged video and audio files.
    if match := ZOOM_CLOUD_PATTERN.fullmatch(stem):
        return match["stem"], ZOOM_VIEW_ROLES.get(match["view"], "extra")
    if match := ZOOM_LOCAL_AUDIO_PATTERN.fullmatch(stem):
        video_name = f"video{match['number']}" if match["number"] else "zoom_0"
        return match["directory"] + video_name, ""
    if match := STREAM_ROLE_PATTERN.fullmatch(stem):
        return match["stem"], "presenter" if match["presenter"] else "slides"
    return stem, ""


def get_language_code(word: str) -> str:
    """Returns the ISO 639-1 code for a `word` such as "en", "eng" or "English", or "".

    Validating `word` as a language tag is not enough: most three-letter words are valid tags.
    """
    return _build_language_table().get(word.casefold(), "")


@cache
def _build_language_table() -> dict[str, str]:
    codes_by_alias: dict[str, str] = {}
    two_letter_codes = map("".join, product(ascii_lowercase, repeat=2))
    for code in filter(langcodes.tag_is_valid, two_letter_codes):
        language = langcodes.get(code)
        aliases = [code, language.to_alpha3(), language.to_alpha3("B"), language.language_name().casefold()]
        codes_by_alias |= dict.fromkeys(aliases, language.language or code)
    return codes_by_alias


@dataclass(frozen=True)
class ParsedStem:
    """One parse of a subtitle file's stem: the lecture's stem, and the meaning of the qualifiers after it."""

    stem: str
    language_tag: str = ""
    is_automatic: bool = False
    #: yt-dlp marks the track in the spoken language with "-orig".
    is_original: bool = False
    #: The removed text is a qualifier even if no recording has this stem. False for the "it" of "what-is-it".
    is_unambiguous: bool = True


def parse_stem(stem: str) -> Iterator[ParsedStem]:
    """Yields the whole stem, then one parse for each qualifier removed from its end."""
    parsed = ParsedStem(stem)
    yield parsed
    for _ in range(MAX_QUALIFIER_COUNT):
        shorter = _strip_language(parsed) or _strip_keyword(parsed) or _strip_dotted_qualifier(parsed)
        if shorter is None:
            return
        parsed = shorter
        yield parsed


def _strip_language(parsed: ParsedStem) -> ParsedStem | None:
    if parsed.language_tag:
        return None
    for pattern in (DOTTED_LANGUAGE_PATTERN, JOINED_LANGUAGE_PATTERN):
        match = pattern.fullmatch(parsed.stem)
        if match and (language_code := get_language_code(match["language"])):
            subtags = set(re.findall(r"\w+", match["subtags"].lower()))
            is_english_code = match["language"].lower() == "en"
            is_dotted_code = pattern is DOTTED_LANGUAGE_PATTERN and len(match["language"]) == 2
            return ParsedStem(
                stem=match["stem"],
                language_tag=language_code,
                is_automatic=parsed.is_automatic or bool(subtags & AUTOMATIC_KEYWORDS),
                is_original="orig" in subtags,
                is_unambiguous=parsed.is_unambiguous and (is_english_code or is_dotted_code),
            )
    return None


def _strip_keyword(parsed: ParsedStem) -> ParsedStem | None:
    match = TRAILING_WORD_PATTERN.fullmatch(parsed.stem)
    if not match or match["word"].lower() not in SUBTITLE_KEYWORDS | AUTOMATIC_KEYWORDS:
        return None
    dotted_match = DOTTED_QUALIFIER_PATTERN.fullmatch(parsed.stem)
    is_dotted = dotted_match is not None and dotted_match["stem"] == match["stem"]
    return replace(
        parsed,
        stem=match["stem"],
        is_automatic=parsed.is_automatic or match["word"].lower() in AUTOMATIC_KEYWORDS,
        is_unambiguous=parsed.is_unambiguous and is_dotted,
    )


def _strip_dotted_qualifier(parsed: ParsedStem) -> ParsedStem | None:
    match = DOTTED_QUALIFIER_PATTERN.fullmatch(parsed.stem)
    if not match or match["qualifier"].isdigit():
        return None
    is_known_suffix = f".{match['qualifier'].lower()}" in MEDIA_SUFFIXES + SUBTITLE_SUFFIXES
    return replace(parsed, stem=match["stem"], is_unambiguous=parsed.is_unambiguous and is_known_suffix)
