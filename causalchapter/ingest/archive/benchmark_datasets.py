"""AVLecture and VidChapters-7M, each presented as a directory of `ID.vtt` and `ID.chapters.txt` files.

Every command then reads a benchmark as it reads an archive.
"""

import html
import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import IO, Any

from causalchapter.errors import InputError
from causalchapter.records.lecture_files import FileEntry
from causalchapter.store.filesystem import ReadableFileSystem, read_if_present
from causalchapter.store.locations import MAX_TEXT_BYTES, open_filesystem, open_parent
from causalchapter.text.decoding import decode_lines
from causalchapter.text.timestamps import format_timestamp, parse_timestamp

#: The content of each file, by name.
FileContents = dict[str, bytes]


def is_benchmark(uri: str) -> bool:
    """Manifests and transcripts have the same suffixes, so the filename or the first row must match a benchmark's."""
    name = open_filesystem(uri).uri.rpartition("/")[2]
    if name.endswith(".jsonl"):
        with suppress(OSError), open_parent(uri)[0].open(name) as file:
            return b'"example_id"' in file.readline(MAX_TEXT_BYTES)
    return name.endswith((".pkl", "segments_ts.txt")) or (name.startswith("chapters") and name.endswith(".json"))


@lru_cache(maxsize=1)
def open_benchmark(uri: str) -> ReadableFileSystem:
    if uri.endswith(".pkl"):
        raise InputError(f"{uri}: loading a pickle runs code. Use the benchmark's JSON files or segments_ts.txt")
    parent, name = open_parent(uri)
    if name.endswith(".jsonl"):
        load = _load_avlecture
    elif name.endswith(".json"):
        load = _load_vidchapters
    else:
        load = _load_raw_avlectures
    try:
        return BenchmarkFileSystem(open_filesystem(uri).uri, load(parent, name))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        detail = error if isinstance(error, InputError) else f"not in a layout of AVLecture or VidChapters: {error!r}"
        raise InputError(f"{uri}: {detail}") from error


class BenchmarkFileSystem:
    """A read-only file system in memory."""

    def __init__(self, uri: str, contents: FileContents) -> None:
        self.uri = uri
        self._contents = contents

    def list(self, directory: str = "", recursive: bool = True) -> Iterator[FileEntry]:
        return (FileEntry(name, len(data), str(zlib.crc32(data))) for name, data in self._contents.items())

    def read(self, name: str) -> bytes:
        return self._contents[name]

    def open(self, name: str) -> IO[bytes]:
        return BytesIO(self._contents[name])

    def read_range(self, name: str, offset: int, size: int) -> bytes:
        return self._contents[name][offset : offset + size]

    def open_local(self, name: str) -> AbstractContextManager[Path]:
        raise FileNotFoundError(f"{self.uri} holds no recordings")


def _load_avlecture(filesystem: ReadableFileSystem, name: str) -> FileContents:
    """Loads a processed split, with the titles of `SPLIT_subheading_abstract.jsonl` if its directory has that file."""
    headings_data = read_if_present(filesystem, name.removesuffix(".jsonl") + "_subheading_abstract.jsonl") or b""
    titles_by_example = {
        row["example_id"]: {heading["index"] - 1: heading["subheading"] for heading in row["subheading_abstract"]}
        for row in _parse_json_lines(headings_data)
    }
    contents = {}
    for row in _parse_json_lines(filesystem.read(name)):
        *boundaries, duration_s = row["topic_end_seconds"]
        titles = titles_by_example.get(row["example_id"], {})
        video_id = row["example_id"].replace("@@", "/")
        cues = [(*span, text) for span, text in zip(row["stet"], row["text"], strict=True)]
        markers = [(start_s, titles.get(index, "")) for index, start_s in enumerate([0, *boundaries])]
        contents[f"{video_id}.vtt"] = _format_webvtt(cues, duration_s)
        contents[f"{video_id}.chapters.txt"] = _format_chapters(markers)
    return contents


def _load_raw_avlectures(filesystem: ReadableFileSystem, name: str) -> FileContents:
    """Loads a course's `segmentation` directory, which holds `segments_ts.txt` and `subtitles/`."""
    starts_by_id = defaultdict(list)
    for line in filter(str.strip, decode_lines(filesystem.read(name))):
        _, start_text, _, filename = line.strip().split("@@")
        starts_by_id[filename.removesuffix(".mp4")].append(float(start_text))
    contents = {}
    for video_id, starts in starts_by_id.items():
        if min(starts) > 1:
            raise InputError(
                f"{video_id} starts at {min(starts)} s, so its times may or may not be those of its trimmed "
                "subtitles. Use the processed .jsonl splits"
            )
        contents[f"{video_id}.chapters.txt"] = _format_chapters((start_s, "") for start_s in sorted(starts))
        contents[f"{video_id}.srt"] = filesystem.read(f"subtitles/{video_id}.srt")
    return contents


def _load_vidchapters(filesystem: ReadableFileSystem, name: str) -> FileContents:
    """Loads the dense-caption layout or Chapter-Llama's."""
    speech_by_id = _load_vidchapters_speech(filesystem, name)
    contents = {}
    for video_id, row in json.loads(filesystem.read(name)).items():
        markers = _parse_vidchapters_markers(row)
        speech = speech_by_id.get(video_id, {"start": [], "end": [], "text": []})
        cues = zip(speech["start"], speech["end"], speech["text"], strict=True)
        contents[f"{video_id}.vtt"] = _format_webvtt(cues, row.get("duration") or 0)
        contents[f"{video_id}.chapters.txt"] = _format_chapters(sorted(markers))
    return contents


def _load_vidchapters_speech(filesystem: ReadableFileSystem, chapters_name: str) -> dict[str, Any]:
    """Loads `asrs.json`, or else `../asrs/asrs_SUBSET.json` for `chapters_SUBSET.json`."""
    parent, _ = open_parent(filesystem.uri)
    is_subset = chapters_name.startswith("chapters_")
    speech_name = chapters_name.replace("chapters", "asrs", 1) if is_subset else "asrs.json"
    data = read_if_present(filesystem, "asrs.json") or read_if_present(parent, f"asrs/{speech_name}")
    return json.loads(data) if data else {}


def _parse_vidchapters_markers(row: dict[str, Any]) -> list[tuple[float, str]]:
    if "chapters" in row:
        return [(parse_timestamp(timestamp), title) for timestamp, title in row["chapters"].items()]
    starts = [span[0] for span in row["timestamps"]]
    if len(starts) != len(row["sentences"]):
        # The benchmark's converter drops spans but not their titles, so no title can be matched to a span.
        return [(start_s, "") for start_s in starts]
    return list(zip(starts, row["sentences"], strict=True))


def _parse_json_lines(data: bytes) -> Iterator[dict[str, Any]]:
    return (json.loads(line) for line in data.splitlines() if line.strip())


def _format_webvtt(cues: Iterable[tuple[float, float, str]], duration_s: float) -> bytes:
    # A final non-speech cue records `duration_s` and adds no words.
    blocks = [
        f"{format_timestamp(start_s)} --> {format_timestamp(end_s)}\n{html.escape(' '.join(text.split()))}"
        for start_s, end_s, text in [*cues, (duration_s, duration_s, "[END]")]
    ]
    return "\n\n".join(["WEBVTT", *blocks]).encode()


def _format_chapters(markers: Iterable[tuple[float, str]]) -> bytes:
    return "\n".join(f"{format_timestamp(start_s)} {' '.join(title.split())}" for start_s, title in markers).encode()
