"""Copies a lecture's recordings into MP4 files that browsers play, with no tag, attachment or further track."""

import heapq
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import OutputContainer

from causalchapter.errors import InputError, prefix_errors
from causalchapter.ingest.media.container import Recording, decode_packet, open_recording
from causalchapter.ingest.media.frames import decode_frames
from causalchapter.ingest.speech.track_selection import select_speech_track
from causalchapter.records.report import Report
from causalchapter.store.local import detect_full_disk
from causalchapter.store.locations import open_filesystem, resolve_location

#: Other containers may have missing or discontinuous timestamps, which MP4 cannot store.
COPYABLE_DEMUXERS = ("mov", "matroska", "flv", "mp3", "aac", "ogg")
BROWSER_CODECS = ("h264", "vp9", "av1", "aac", "mp3", "opus")
BROWSER_PIXEL_FORMATS = ("yuv420p", "yuvj420p")
#: MP4 does not allow MP3 audio below this rate.
MIN_MP3_SAMPLE_RATE = 16_000
#: The index goes first, so that playback can start before the download ends.
MUXER_OPTIONS = {"movflags": "+faststart"}
VIDEO_ENCODER_OPTIONS = {"preset": "veryfast", "crf": "23"}
VIDEO_TIME_BASE = Fraction(1, 1000)
AUDIO_SAMPLE_RATE = 48_000

#: Takes a packet of one input stream, or None at its end, and returns packets of one output stream.
Converter = Callable[[av.Packet | None], list[av.Packet]]


def copy_main_recording(report: Report, audio_uri: str | None, target: Path) -> None:
    """As for speech recognition, the audio is the speech track of the first of the lecture's files that has audio."""
    assert report.media
    duration_s = report.duration_s or 0
    with ExitStack() as stack:
        main = _open_source(stack, report, report.media)
        inputs = [(main, list(filter(None, (main.video, select_speech_track(main, duration_s)))))]
        for name, offset_s in ((audio_uri, 0.0), (report.slides, report.slides_offset_s)):
            if name and not main.audio and (other := _open_source(stack, report, name)).audio:
                other.origin_s -= offset_s
                inputs.append((other, [select_speech_track(other, duration_s)]))
                break
        _write_mp4(inputs, target)


def copy_screen_recording(report: Report, target: Path) -> None:
    assert report.slides
    with ExitStack() as stack:
        screen = _open_source(stack, report, report.slides)
        if not screen.video:
            raise InputError("has no picture")
        _write_mp4([(screen, [screen.video])], target)


def _open_source(stack: ExitStack, report: Report, name: str) -> Recording:
    assert report.source
    filesystem, resolved_name = resolve_location(open_filesystem(report.source), name)
    with prefix_errors(name):
        return stack.enter_context(open_recording(stack.enter_context(filesystem.open_local(resolved_name))))


def _write_mp4(inputs: list[tuple[Recording, list[Any]]], target: Path) -> None:
    """Each input is a recording and those of its streams that the file gets."""
    try:
        with detect_full_disk(target.parent), av.open(f"file:{target}", "w", "mp4", dict(MUXER_OPTIONS)) as output:
            packet_iterators = [
                _convert_packets(recording, {stream: _add_stream(output, recording, stream) for stream in streams})
                for recording, streams in inputs
            ]
            for packet in heapq.merge(*packet_iterators, key=lambda item: (item.dts or 0) * float(item.time_base)):
                output.mux(packet)
    except (av.FFmpegError, ValueError) as error:
        raise InputError(f"cannot be converted to MP4: {error}") from error


def _convert_packets(recording: Recording, converters: dict[Any, Converter]) -> Iterator[av.Packet]:
    for packet in recording.read_packets(*converters):
        yield from converters[packet.stream](packet)
    for convert in converters.values():
        yield from convert(None)


def _add_stream(output: OutputContainer, recording: Recording, stream: Any) -> Converter:
    if stream.cctx is None:
        raise InputError(f"no decoder for its {stream.type} stream")
    if _is_copyable(recording, stream):
        return _add_copied_stream(output, recording, stream)
    return (_add_encoded_audio if stream.type == "audio" else _add_encoded_video)(output, recording, stream)


def _is_copyable(recording: Recording, stream: Any) -> bool:
    codec_name = stream.cctx.codec.canonical_name
    if recording.format_name not in COPYABLE_DEMUXERS or codec_name not in BROWSER_CODECS:
        return False
    if stream.type == "video":
        return stream.cctx.pix_fmt in BROWSER_PIXEL_FORMATS
    return codec_name != "mp3" or stream.cctx.sample_rate >= MIN_MP3_SAMPLE_RATE


def _add_copied_stream(output: OutputContainer, recording: Recording, stream: Any) -> Converter:
    output_stream = output.add_stream_from_template(stream, opaque=True)
    offset = round(recording.origin_s / float(stream.time_base))

    def copy_packet(packet: av.Packet | None) -> list[av.Packet]:
        if packet is None:
            return []
        if packet.pts is not None:
            packet.pts -= offset
        if packet.dts is not None:
            packet.dts -= offset
        packet.stream = output_stream
        return [packet]

    return copy_packet


def _add_encoded_video(output: OutputContainer, recording: Recording, stream: Any) -> Converter:
    """The copy has square pixels, and the even dimensions that 4:2:0 sampling needs."""
    width = 2 * round(stream.cctx.width * float(stream.sample_aspect_ratio or 1) / 2)
    height = 2 * round(stream.cctx.height / 2)
    output_stream: Any = output.add_stream(
        "libx264", stream.guessed_rate or None, dict(VIDEO_ENCODER_OPTIONS), width=width, height=height
    )
    output_stream.cctx.time_base = VIDEO_TIME_BASE
    output_stream.set_display_rotation(_read_rotation(recording))
    last_pts = -1

    def encode_packet(packet: av.Packet | None) -> list[av.Packet]:
        nonlocal last_pts
        packets = []
        for frame in decode_packet(stream, packet):
            pts = round(_get_frame_time(recording, stream, frame, packet) / VIDEO_TIME_BASE)
            if pts > last_pts:
                frame = frame.reformat(width, height, "yuv420p")
                frame.pts = last_pts = pts
                frame.time_base = VIDEO_TIME_BASE
                frame.pict_type = av.video.frame.PictureType.NONE  # Otherwise the source's keyframes are forced.
                packets += output_stream.encode(frame)
        return packets if packet else packets + output_stream.encode()

    return encode_packet


def _add_encoded_audio(output: OutputContainer, recording: Recording, stream: Any) -> Converter:
    layout = "mono" if stream.cctx.layout.nb_channels == 1 else "stereo"
    output_stream: Any = output.add_stream("aac", AUDIO_SAMPLE_RATE, layout=layout)
    end_pts = 0

    def encode_packet(packet: av.Packet | None) -> list[av.Packet]:
        nonlocal end_pts
        packets = []
        for frame in decode_packet(stream, packet):
            pts = round(_get_frame_time(recording, stream, frame, packet) * frame.sample_rate)
            if pts + frame.samples > 0:
                frame.pts = max(pts, end_pts)
                frame.time_base = Fraction(1, frame.sample_rate)
                end_pts = frame.pts + frame.samples
                packets += output_stream.encode(frame)
        return packets if packet else packets + output_stream.encode()

    return encode_packet


def _get_frame_time(recording: Recording, stream: Any, frame: Any, packet: av.Packet | None) -> float:
    if frame.pts is None:
        return (packet and recording.get_packet_time(packet)) or 0
    return frame.pts * float(stream.time_base) - recording.origin_s


def _read_rotation(recording: Recording) -> int:
    """Only decoded frames report it. The container is rewound afterwards."""
    if recording.format_name not in ("mov", "matroska"):
        return 0
    frames = decode_frames(recording, recording.read_packets(recording.video))
    rotation = next((frame.rotation for _, frame in frames), 0)
    recording.container.seek(0)
    return rotation
