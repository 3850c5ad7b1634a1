"""Copies a recording with chapters embedded in it. No packet is decoded or encoded."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import IO, Any

import av
from av.container import InputContainer, OutputContainer
from av.stream import Stream

from causalchapter.errors import InputError, prefix_errors
from causalchapter.export import id3_chapters, mp4_metadata
from causalchapter.export.cues import Cue
from causalchapter.ingest.archive.filenames import get_suffix
from causalchapter.ingest.media.container import Recording, is_cover, open_binary, open_recording
from causalchapter.records.report import Report
from causalchapter.store.local import detect_full_disk
from causalchapter.store.locations import open_filesystem, resolve_location

#: Incrementing this makes `export` replace the copies that earlier versions wrote.
REMUX_VERSION = 2
MUXERS = {
    **dict.fromkeys((".mp4", ".m4v", ".m4a", ".m4b"), "mp4"),
    **dict.fromkeys((".mkv", ".mka"), "matroska"),
    ".mov": "mov",
    ".webm": "webm",
    ".mp3": "mp3",
}
MP4_MUXERS = ("mp4", "mov")
MP4_OPTIONS = {
    # MP4's older chapter list (chpl) truncates titles at 255 bytes, and players prefer the chapter track.
    "movflags": "+faststart+disable_chpl",
    # The default is a multiple of every stream's timescale, at which a chapter's duration overflows 32 bits.
    "movie_timescale": "1000",
    # Without this, the boxes for 360° and stereoscopic video are not written.
    "strict": "unofficial",
}
#: These brands declare a fragmented file, which the copy is not.
FRAGMENTED_BRANDS = ("dash", "msdh", "cmfc", "cmf2")
WEBM_AUDIO_CODECS = ("opus", "vorbis")
MILLISECOND = Fraction(1, 1000)
DURATION_TOLERANCE_S = 1.0
START_TOLERANCE_S = 0.5

type Source = Path | IO[bytes]


def get_muxer(name: str) -> str:
    if get_suffix(name) not in MUXERS:
        raise InputError(f"{name}: chapters can be embedded only in MP4, MOV, Matroska, WebM and MP3 files")
    return MUXERS[get_suffix(name)]


def embed_lecture(report: Report, audio_uri: str | None, target: Path, cues: list[Cue]) -> list[str]:
    """Calls `embed_chapters` on the lecture's recording. `audio_uri` is its separate audio file, if it has one."""
    assert report.source and report.media
    muxer = get_muxer(report.media)
    locations = [resolve_location(open_filesystem(report.source), name) for name in (report.media, audio_uri) if name]
    with prefix_errors(report.media), ExitStack() as stack:
        source, *audio_sources = (stack.enter_context(filesystem.open_local(name)) for filesystem, name in locations)
        return embed_chapters(source, target, muxer, cues, *audio_sources)


def embed_chapters(
    source: Source, target: Path, muxer: str, cues: list[Cue], audio_source: Source | None = None
) -> list[str]:
    """Returns the changes that the copy needed. Raises InputError unless it reads back whole, with the chapters.

    If `source` has no audio, the copy gets that of `audio_source`.
    """
    with ExitStack() as stack:
        recording = stack.enter_context(open_recording(source))
        audio = (
            stack.enter_context(open_recording(audio_source)).audio if audio_source and not recording.audio else None
        )
        try:
            with detect_full_disk(target.parent):
                changes = _write_copy(recording, audio, target, muxer, cues)
        except (av.FFmpegError, ValueError) as error:
            raise InputError(f"cannot be copied: {error}") from error
        copy = stack.enter_context(open_recording(target))
        _verify_copy(copy, cues, may_be_longer=audio is not None)
        if _count_data_tracks(copy.container) < _count_data_tracks(recording.container):
            changes.append("data tracks were left out")
    return changes


def _verify_copy(copy: Recording, cues: list[Cue], may_be_longer: bool) -> None:
    markers = copy.read_chapter_markers()
    excess_s = copy.measure_duration() - cues[-1].end_s
    if excess_s < -DURATION_TOLERANCE_S or (excess_s > DURATION_TOLERANCE_S and not may_be_longer):
        raise InputError("the recording is not as long as when it was chaptered; run `chapter` again")
    if len(markers) != len(cues) or any(
        abs(marker.start_s - cue.start_s) > START_TOLERANCE_S or marker.title != cue.text
        for marker, cue in zip(markers, cues, strict=True)
    ):
        raise InputError("the copy did not read back with its chapters")


def _count_data_tracks(container: InputContainer) -> int:
    """Excludes the track in which an MP4 stores its chapters."""
    return len(container.streams.data) - (container.format.name.startswith("mov") and bool(container.chapters()))


def _write_copy(recording: Recording, audio: Stream | None, target: Path, muxer: str, cues: list[Cue]) -> list[str]:
    original = recording.container
    if muxer == "mp3":
        if recording.format_name != "mp3":
            raise InputError(f"is named as an MP3, but its format is {original.format.long_name}; rename it")
        with open_binary(recording.file) as source, target.open("wb") as copy:
            return id3_chapters.copy_with_chapters(source, copy, cues)

    streams = [stream for stream in (*original.streams, audio) if stream and stream.type != "data"]
    options = dict(MP4_OPTIONS) if muxer in MP4_MUXERS else {}
    if muxer in MP4_MUXERS and recording.format_name == "mov":
        if (brand := original.metadata.get("major_brand")) and brand not in FRAGMENTED_BRANDS:
            options["brand"] = brand
        with open_binary(recording.file) as source:
            metadata = mp4_metadata.read_metadata(source)
        streams = [stream for stream in streams if not is_cover(stream)]  # `metadata` holds the covers.
        _remux_streams(streams, original.metadata | metadata.placeholder_tags, target, muxer, options, cues)
        mp4_metadata.write_metadata(target, metadata)
    elif muxer == "webm" and audio and audio.cctx and audio.cctx.codec.canonical_name not in WEBM_AUDIO_CODECS:
        _remux_streams(streams, original.metadata, target, "matroska", options, cues)
        return ["written as Matroska, because WebM does not allow the audio file's codec"]
    else:
        _remux_streams(streams, original.metadata, target, muxer, options, cues)
    return []


def _remux_streams(
    streams: list[Stream], tags: dict[str, str], target: Path, muxer: str, options: dict[str, str], cues: list[Cue]
) -> None:
    with av.open(f"file:{target}", "w", muxer, options) as copy:
        copy.metadata.update(tags)
        covers = [stream for stream in streams if muxer == "matroska" and is_cover(stream)]
        output_streams: dict[Any, dict[int, Stream]] = defaultdict(dict)
        for stream in streams:
            if stream not in covers:
                output_streams[stream.container][stream.index] = _add_stream(copy, stream, muxer)
        if covers:
            _attach_covers(copy, covers)
        copy.set_chapters(
            [
                {
                    "id": number,
                    "start": round(1000 * cue.start_s),
                    "end": round(1000 * cue.end_s),
                    "time_base": MILLISECOND,
                    "metadata": {"title": cue.text},
                }
                for number, cue in enumerate(cues, 1)
            ]
        )
        packet_iterators = [_read_packets(*item) for item in output_streams.items()]
        for packet in heapq.merge(*packet_iterators, key=lambda packet: (packet.dts or 0) * float(packet.time_base)):
            copy.mux(packet)


def _attach_covers(copy: OutputContainer, covers: list[Any]) -> None:
    """FFmpeg reads an attached image as a video stream, and would write it as a video track."""
    # The images are the first packets, so this consumes no other.
    for packet in islice(covers[0].container.demux(covers), len(covers)):
        tags = {
            "filename": "cover",
            "mimetype": f"image/{packet.stream.name.removeprefix('m')}",
        } | packet.stream.metadata
        copy.add_attachment(tags["filename"], tags["mimetype"], bytes(packet)).metadata.update(tags)


def _add_stream(copy: OutputContainer, stream: Stream, muxer: str) -> Stream:
    output_stream = copy.add_stream_from_template(stream, opaque=True)
    output_stream.metadata.update(stream.metadata)
    output_stream.disposition = stream.disposition
    if muxer in MP4_MUXERS and stream.cctx and output_stream.cctx and stream.cctx.codec_tag == "hvc1":
        output_stream.cctx.codec_tag = "hvc1"  # Apple's players reject the default tag.
    return output_stream


def _read_packets(original: InputContainer, output_streams: dict[int, Stream]) -> Iterator[av.Packet]:
    """Assigns each packet its output stream. Shifts the timestamps so that the copy starts at 0, as the chapters do."""
    origin_s = Fraction(max(0, original.start_time or 0), av.time_base)
    for packet in original.demux([original.streams[index] for index in output_streams]):
        if not packet.size:
            continue
        offset = round(origin_s / packet.time_base)
        if packet.pts is not None:
            packet.pts -= offset
        if packet.dts is not None:
            packet.dts -= offset
        packet.stream = output_streams[packet.stream_index]
        yield packet
