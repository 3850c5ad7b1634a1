"""Finds the speech in irregular recordings, with the real decoders and voice detection."""

from dataclasses import replace

import numpy as np
import pytest

from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.ingest.recordings import RecordingReader
from causalchapter.ingest.transcript_selection import resolve_transcript
from causalchapter.records.transcript import Speech
from causalchapter.store.inputs import create_default_tasks
from support.inputs import (
    BREAD_VIDEO,
    SAMPLE_RATE,
    TIDES_SUBTITLES,
    build_webvtt,
    read_subtitles,
    run_ffmpeg,
    write_audio,
)

SPEECH_SOURCE = ["-t", 10, "-i", BREAD_VIDEO]
SPEECH_CUES = [(0, 5, "Hello, and welcome to this short lecture."), (5, 10, "Bread needs only four ingredients.")]


@pytest.fixture(scope="module")
def speech_samples(tmp_path_factory):
    path = run_ffmpeg(*SPEECH_SOURCE, "-ar", SAMPLE_RATE, "-f", "f32le", tmp_path_factory.mktemp("speech") / "a")
    return np.fromfile(path, np.float32)[None]


def open_reader(directory):
    archive = scan_archive(directory)
    return RecordingReader(archive.filesystem, archive.lectures[0])


def read_spans(directory, sample_times=None):
    with open_reader(directory) as reader:
        return [span for clip in reader.extract_audio_clips(reader.probe_media(), sample_times) for span in clip.spans]


def sum_durations(spans):
    return sum(end_s - start_s for start_s, end_s in spans)


@pytest.mark.parametrize(
    ("name", "default_filter", "other_filter", "expected_s"),
    [
        ("a.mkv", "volume=0", "anull", 10),
        ("a.mp4", "volume=0:enable='gt(t,2)'", "anull", 10),
        ("a.mp4", "volume=0:enable='gt(t,7)'", "anull", 7),
        ("a.mkv", "atrim=0:3,volume=0", "anull", 10),
    ],
)
def test_another_track_replaces_the_default_only_if_it_has_much_more_speech(
    tmp_path, name, default_filter, other_filter, expected_s
):
    filters = ["-filter:a:0", default_filter, "-filter:a:1", other_filter]
    run_ffmpeg(*SPEECH_SOURCE, "-map", "0:a", "-map", "0:a", *filters, "-disposition:a:1", "0", tmp_path / name)
    assert sum_durations(read_spans(tmp_path)) == pytest.approx(expected_s, abs=1)


@pytest.mark.parametrize(
    ("layout", "expressions"),
    [
        ("5.1", "0|0|0|val(0)|0|0"),
        ("hexadecagonal", "|".join(["0"] * 11 + ["val(0)"] + ["0"] * 4)),
        ("stereo", "random(0)-0.5|val(0)/10"),
        ("quad", "0|val(0)*lt(t,5)|0|val(0)*gte(t,5)"),
    ],
)
def test_speech_is_found_on_any_channel(tmp_path, layout, expressions):
    run_ffmpeg(*SPEECH_SOURCE, "-af", f"aeval='{expressions}':channel_layout={layout}", tmp_path / "a.wav")
    assert sum_durations(read_spans(tmp_path)) > 9


def test_samples_are_taken_at_the_right_time_after_a_clock_restart(tmp_path):
    path = tmp_path / "a.ts"
    silence, speech = (
        run_ffmpeg("-t", 15, "-i", BREAD_VIDEO, "-vn", "-af", f"volume={volume}", "-c:a", "aac", path).read_bytes()
        for volume in (0, 1)
    )
    path.write_bytes(silence + speech + silence)
    for sample_times, expected_start_s in [(None, 15), ([5], 15), ([20], 20)]:
        spans = read_spans(tmp_path, sample_times)
        assert (spans[0][0], spans[-1][1]) == pytest.approx((expected_start_s, 30), abs=0.7)


def resolve_subtitles(directory, samples, cues):
    """Speech recognition is inconclusive, so only voice detection decides."""
    write_audio(directory / "a.wav", (0, samples))
    archive = scan_archive(directory)
    (task,) = create_default_tasks(archive.scope, archive.lectures)
    tracks = [replace(read_subtitles(build_webvtt(cues).encode()), name="a.vtt")]
    with open_reader(directory) as reader:
        probe = reader.scan_for_speech(reader.probe_media(), tracks)
    return resolve_transcript(task, tracks, probe, True, lambda sample_times: Speech([], None))


def make_noise(duration_s):
    return np.random.default_rng(0).normal(0, 0.01, (1, duration_s * SAMPLE_RATE))


@pytest.mark.parametrize("later_speech_count", [0, 1])
def test_subtitles_that_run_on_over_noise_are_removed(tmp_path, speech_samples, later_speech_count):
    invented_cues = [(start_s, start_s + 5, f"I do not know number {start_s}.") for start_s in range(15, 95, 6)]
    later_cues = [(100, 110, "Now we bake it.")] * later_speech_count
    samples = np.hstack([speech_samples, make_noise(90), *[speech_samples] * later_speech_count])
    transcript = resolve_subtitles(tmp_path, samples, SPEECH_CUES + invented_cues + later_cues)
    assert [unit.text for unit in transcript.units] == [text for *_, text in SPEECH_CUES + later_cues]
    assert transcript.warnings == ["a.vtt has text where nobody speaks, which was left out: 0:00:15 to 0:01:38"]


def test_real_subtitles_survive_a_dead_microphone(tmp_path, speech_samples):
    units = read_subtitles(TIDES_SUBTITLES.read_bytes()).units
    cues = [(unit.start_s, unit.end_s, unit.text) for unit in units if unit.end_s < 100]
    transcript = resolve_subtitles(tmp_path, np.hstack([speech_samples, make_noise(90)]), cues)
    assert len(transcript.units) == len(cues)


def test_sparse_subtitles_of_a_recording_without_speech_are_kept(tmp_path):
    cues = [(start_s, start_s + 5, "Click the button.") for start_s in range(0, 60, 10)]
    assert len(resolve_subtitles(tmp_path, make_noise(60), cues).units) == len(cues)
