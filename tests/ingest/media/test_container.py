import subprocess
from io import BytesIO

import pytest

from causalchapter.errors import InputError
from causalchapter.ingest.media.container import open_recording
from causalchapter.ingest.media.frames import sample_keyframes
from causalchapter.ingest.media.timeline import Timeline
from support.inputs import BREAD_VIDEO, build_webvtt, run_ffmpeg

AUDIO_SOURCE = ["-f", "lavfi", "-i", "anoisesrc=duration=12:sample_rate=22050"]
VIDEO_SOURCE = ["-f", "lavfi", "-i", "testsrc=duration=12:size=64x36:rate=25"]
OUTPUT_OPTIONS = {
    "faststart.mp4": [*VIDEO_SOURCE, "-movflags", "faststart", "-timecode", "01:00:00:00"],
    "a.m4a": [],
    "a.mkv": VIDEO_SOURCE,
    "a.avi": VIDEO_SOURCE,
    "a.flv": VIDEO_SOURCE,
    "a.wma": [],
    "a.mp3": [],
    "a.ogg": [],
    "a.flac": [],
    "a.wav": [],
    "rf64.wav": ["-rf64", "always"],
    "a.aiff": [],
}


def measure_duration(data):
    with open_recording(BytesIO(data)) as recording:
        return recording.measure_duration()


@pytest.mark.parametrize("name", OUTPUT_OPTIONS)
def test_half_of_a_file_is_truncated_with_or_without_zero_padding(tmp_path, name):
    data = run_ffmpeg(*AUDIO_SOURCE, *OUTPUT_OPTIONS[name], tmp_path / name).read_bytes()
    assert measure_duration(data) == pytest.approx(12, abs=0.2)
    half = data[: len(data) // 2]
    with pytest.raises(InputError, match="truncated"):
        measure_duration(half)
    if not name.endswith((".wav", ".aiff")):
        with pytest.raises(InputError, match="truncated"):
            measure_duration(half.ljust(len(data), b"\0"))


@pytest.mark.parametrize(
    "options",
    [
        ["-f", "wav", "-af", "volume=0:enable='gt(t,6)'"],
        ["-f", "matroska"],
        ["-f", "mp3", "-q:a", "2", "-af", "volume=0:enable='lt(t,6)'"],
        ["-f", "asf"],
        ["-f", "mp4", "-movflags", "empty_moov", "-frag_duration", "1000000"],
    ],
)
def test_a_file_that_was_written_to_a_pipe_is_complete(options):
    """Its header has no valid size or duration."""
    data = subprocess.run(["ffmpeg", *AUDIO_SOURCE, *options, "-"], capture_output=True, check=True).stdout
    assert measure_duration(data) == pytest.approx(12, abs=0.2)


@pytest.mark.parametrize(("name", "codec", "disposition"), [("a.mkv", "srt", "0"), ("a.mp4", "mov_text", "forced")])
def test_a_subtitle_may_outlast_the_recording(tmp_path, name, codec, disposition):
    subtitle_path = tmp_path / "a.vtt"
    subtitle_path.write_text(build_webvtt([(1, 3, "Hello."), (11, 16, "Goodbye.")]))
    options = ["-i", subtitle_path, "-c:s", codec, "-disposition:s", disposition]
    assert measure_duration(run_ffmpeg(*VIDEO_SOURCE, *options, tmp_path / name).read_bytes()) == 12


@pytest.mark.parametrize(
    ("suffix", "offsets_s", "expected_s"),
    [
        (".ts", [0, 0, 0], 36),
        (".ts", [500, 0], 24),
        (".ts", [0, 7200], 24),
        (".ts", [0, 42], 54),
        (".mpg", [0, 0], 24),
        (".ogg", [0, 0], 24),
    ],
)
def test_time_continues_where_the_clock_restarts(tmp_path, suffix, offsets_s, expected_s):
    sources = AUDIO_SOURCE if suffix == ".ogg" else [*AUDIO_SOURCE, *VIDEO_SOURCE]
    parts = {
        offset_s: run_ffmpeg(*sources, "-output_ts_offset", offset_s, tmp_path / f"a{suffix}").read_bytes()
        for offset_s in set(offsets_s)
    }
    with open_recording(BytesIO(b"".join(parts[offset_s] for offset_s in offsets_s))) as recording:
        if recording.video:
            assert max(time_s for time_s, _ in sample_keyframes(recording)) > expected_s - 3
        assert recording.measure_duration() == pytest.approx(expected_s, abs=0.5)


@pytest.mark.parametrize("corrupt_time_s", [3, 50_000])
def test_one_corrupt_timestamp_shifts_no_later_packet(corrupt_time_s):
    timeline = Timeline()
    times = [100, 101, corrupt_time_s, 103, 104]
    assert [time_s + timeline.compute_offset(0, time_s, 1) for time_s in times] == [100, 101, 102, 103, 104]


def test_an_mp4_may_end_with_declared_padding():
    data = BREAD_VIDEO.read_bytes()
    assert measure_duration(data + (100_008).to_bytes(4) + b"free" + bytes(100_000)) == measure_duration(data)
