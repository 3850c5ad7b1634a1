"""Opens a recording and reads its packets, with times relative to the start of playback."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import av
from av.container import InputContainer
from av.stream import Disposition

from causalchapter.errors import InputError
from causalchapter.ingest.media import truncation
from causalchapter.ingest.media.timeline import Timeline
from causalchapter.ingest.subtitles.cues import Cue, make_cue
from causalchapter.records.chapter import ChapterMarker
from causalchapter.text.timestamps import MAX_HOURS, format_hms

#: FFmpeg selects a demuxer by content. Playlist demuxers are excluded: they would open other files and URLs.
ALLOWED_DEMUXERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mp3,wav,flac,aac,aiff,amr,mxf"
#: Twice the width and height of 8K.
MAX_PIXELS = 4 * 7680 * 4320
MAX_DURATION_S = MAX_HOURS * 3600
TEXT_CODECS = ("mov_text", "webvtt", "subrip", "srt", "ass", "ssa", "text")
#: Files of these formats can be concatenated, and their clocks then restart.
CONCATENABLE_FORMATS = ("mpegts", "mpeg", "flv", "ogg")
#: These formats declare a duration. For others, FFmpeg estimates it from the bit rate or the last timestamp.
EXACT_DURATION_FORMATS = ("mov", "matroska", "flac")
DURATION_FORMATS = (*EXACT_DURATION_FORMATS, "flv", "mxf")
#: These declare the time at which the last packet ends instead.
END_TIME_FORMATS = ("matroska", "flv")


class Recording:
    def __init__(self, container: InputContainer, file: Path | IO[bytes]) -> None:
        self.file = file
        self.container = container
        self.video = next((stream for stream in container.streams.video if not is_cover(stream)), None)
        self.audio: Any = container.streams.best("audio")
        if self.video is None and self.audio is None:
            raise InputError("holds neither sound nor pictures")
        self.format_name = container.format.name.partition(",")[0]
        self._start_s = (container.start_time or 0) / av.time_base
        #: The container time that a player shows as 0:00, or that of the last seek.
        self.origin_s = self._start_s
        self.declared_duration_s = (container.duration or 0) / av.time_base
        #: The latest end time of the audio and video packets read so far, and that of the other packets.
        self.demuxed_end_s = 0.0
        self._other_end_s = 0.0
        self._timeline = Timeline() if self.format_name in CONCATENABLE_FORMATS else None
        #: The cues read so far from each embedded text track. Forced tracks have only signs and foreign-language lines.
        self.subtitles: dict[Any, list[Cue]] = {
            stream: []
            for stream in container.streams.subtitles
            if stream.cctx and stream.name in TEXT_CODECS and not stream.disposition & Disposition.forced
        }
        if self.declared_duration_s > MAX_DURATION_S:
            raise _make_duration_error(self.declared_duration_s)
        if self.video and self.video.cctx and self.video.cctx.width * self.video.cctx.height > MAX_PIXELS:
            raise InputError(f"frames of {self.video.cctx.width} x {self.video.cctx.height} exceed the limit of 16K")

    @property
    def has_clock_restart(self) -> bool:
        """Whether the packets read so far have one. `seek_to` is then inaccurate, and `skip_to` is needed."""
        return bool(self._timeline and self._timeline.has_restarted)

    def seek_to(self, time_s: float, stream: Any) -> None:
        """Seeks to the last keyframe of `stream` before `time_s`. Later times are relative to `time_s`."""
        self._move_origin(time_s)
        self._timeline = None
        self.container.seek(int(self.origin_s / stream.time_base), stream=stream)

    def skip_to(self, time_s: float, stream: Any) -> None:
        """As `seek_to`, but reads all packets until `time_s`, which must be after the current position."""
        self._move_origin(time_s)
        for packet in self.read_packets(stream):
            if (self.get_packet_time(packet) or 0) >= 0:
                break

    def _move_origin(self, time_s: float) -> None:
        self.origin_s = self._start_s + time_s
        self.demuxed_end_s = 0.0

    def read_packets(self, *requested_streams: Any) -> Iterator[av.Packet]:
        """Yields the packets of `requested_streams`. All other packets also update `demuxed_end_s` and `subtitles`."""
        streams = self.container.streams
        media_streams = [item for item in (*streams.video, *streams.audio) if not is_cover(item)]
        # The loop runs for every video frame and every 20 ms of audio, so it uses floats instead of Fractions.
        time_bases_s = {media_stream.index: float(media_stream.time_base or 0) for media_stream in media_streams}
        requested_indices = {stream.index for stream in requested_streams if stream is not None}
        timeline = self._timeline
        for packet in self.container.demux([*media_streams, *streams.subtitles, *streams.data]):
            if not packet.size:
                continue
            stream_index = packet.stream_index
            if stream_index not in time_bases_s:
                self._read_other_packet(packet)
                continue
            time_base_s = time_bases_s[stream_index]
            if timeline and time_base_s and packet.dts is not None:
                _shift_timestamps(packet, timeline, time_base_s)
            timestamp = packet.pts
            if timestamp is None:
                timestamp = packet.dts
            if timestamp is not None:
                end_s = (timestamp + (packet.duration or 0)) * time_base_s - self.origin_s
                if end_s > self.demuxed_end_s:
                    self.demuxed_end_s = end_s
                    if end_s > MAX_DURATION_S:
                        raise _make_duration_error(end_s)
            if stream_index in requested_indices:
                yield packet

    def _read_other_packet(self, packet: av.Packet) -> None:
        start_s = self.get_packet_time(packet) or 0
        end_s = start_s + float((packet.duration or 0) * packet.time_base)
        self._other_end_s = max(self._other_end_s, end_s)
        if packet.stream not in self.subtitles:
            return
        text = b"\n".join(getattr(subtitle, "dialogue", b"") for subtitle in decode_packet(packet.stream, packet))
        cue = make_cue(start_s, end_s, text.decode(errors="replace").splitlines())
        if cue.lines:
            self.subtitles[packet.stream].append(cue)

    def get_packet_time(self, packet: av.Packet) -> float | None:
        timestamp = packet.dts if packet.pts is None else packet.pts
        return None if timestamp is None else float(timestamp * packet.time_base) - self.origin_s

    def read_chapter_markers(self) -> list[ChapterMarker]:
        """Returns the starts and titles of the chapters embedded in the container."""
        markers = []
        for chapter in self.container.chapters():
            start_s = float(chapter["start"] * (chapter["time_base"] or 0)) - self.origin_s
            title = _replace_invalid_bytes(chapter["metadata"].get("title", ""))
            markers.append(ChapterMarker(max(0, start_s), title or None))
        return markers

    def measure_duration(self) -> float:
        """Reads the remaining packets, because a truncated file still declares its full duration."""
        for _ in self.read_packets():
            pass
        actual_s = self.demuxed_end_s
        declared_s = self.declared_duration_s - (max(0, self.origin_s) if self.format_name in END_TIME_FORMATS else 0)
        with open_binary(self.file) as file:
            has_duration = self.format_name in DURATION_FORMATS or (
                self.format_name == "mp3" and truncation.has_mp3_length_header(file)
            )
            missing_s = declared_s - max(actual_s, self._other_end_s) if has_duration else 0
            if actual_s <= 0 or missing_s > max(2, truncation.MAX_MISSING_FRACTION * declared_s):
                raise InputError(f"truncated: it claims {format_hms(declared_s)} but ends at {format_hms(actual_s)}")
            truncation.check_declared_size(file)
            if self.video or not (self.audio.name or "").startswith("pcm_"):  # Without compression, zeros are silence.
                truncation.check_zero_padding(file)
        is_exact = self.format_name in EXACT_DURATION_FORMATS and abs(declared_s - actual_s) < 2
        return round(declared_s if is_exact else actual_s, 3)


def is_cover(stream: Any) -> bool:
    """Cover art is stored as a video stream."""
    return bool(stream.disposition & Disposition.attached_pic)


def _shift_timestamps(packet: Any, timeline: Timeline, time_base_s: float) -> None:
    offset_s = timeline.compute_offset(
        packet.stream_index, packet.dts * time_base_s, (packet.duration or 0) * time_base_s
    )
    if offset := round(offset_s / time_base_s):
        packet.dts += offset
        if packet.pts is not None:
            packet.pts += offset


def _replace_invalid_bytes(metadata_value: str) -> str:
    """PyAV returns bytes that are not UTF-8 as surrogates, which Parquet and JSON cannot store."""
    return metadata_value.encode(errors="surrogateescape").decode(errors="replace")


def _make_duration_error(duration_s: float) -> InputError:
    return InputError(f"longer than the limit of {MAX_HOURS} hours: it reaches {format_hms(duration_s)}")


@contextmanager
def open_recording(file: Path | IO[bytes]) -> Iterator[Recording]:
    if not isinstance(file, Path):
        file.seek(0)
    source = f"file:{file}" if isinstance(file, Path) else file
    try:
        with av.open(source, "r", options={"format_whitelist": ALLOWED_DEMUXERS}) as container:
            yield Recording(container, file)
    except (av.error.FileNotFoundError, av.error.PermissionError) as error:
        raise InputError(f"cannot be opened: {error.strerror}") from error
    except (av.FFmpegError, OSError) as error:
        with suppress(OSError), open_binary(file) as binary_file:
            truncation.check_declared_size(binary_file)
            truncation.check_zero_padding(binary_file)
        raise InputError(f"corrupt, or not audio or video: {error.strerror}") from error


@contextmanager
def open_binary(file: Path | IO[bytes]) -> Iterator[IO[bytes]]:
    """Restores the position of an open file afterwards, because a demuxer may be reading it."""
    if isinstance(file, Path):
        with file.open("rb") as opened_file:
            yield opened_file
    else:
        position = file.tell()
        yield file
        file.seek(position)


def decode_packet(stream: Any, packet: av.Packet | None) -> list[Any]:
    """Returns the frames that `packet` completes; None flushes the decoder. Skips a corrupt packet, as players do."""
    if stream.cctx is None:
        raise InputError(f"no decoder for its {stream.type} stream")
    try:
        return stream.decode(packet)
    except av.InvalidDataError:
        return []
