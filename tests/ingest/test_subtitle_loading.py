import pytest

from causalchapter.ingest.archive.benchmark_datasets import BenchmarkFileSystem
from causalchapter.ingest.archive.grouping import LectureGrouper
from causalchapter.ingest.subtitle_loading import load_tracks
from support.formats import build_scc, build_srt
from support.inputs import build_webvtt


def load_track(contents_by_name):
    filesystem = BenchmarkFileSystem("", {name: text.encode() for name, text in contents_by_name.items()})
    (lecture,) = LectureGrouper(filesystem.list()).lectures
    (track,), errors = load_tracks(filesystem, lecture, None)
    assert errors == []
    return track


@pytest.mark.parametrize(("name", "build_file"), [("a_captions.webvtt", build_webvtt), ("a.scc", build_scc)])
def test_subtitles_are_paired_with_their_recording(name, build_file):
    track = load_track({"a.mp4": "video", name: build_file([(1, 5, "Today we study rivers.")])})
    assert [unit.text for unit in track.units] == ["Today we study rivers."]


@pytest.mark.parametrize(("start_s", "expected_start_s"), [(36_000, 0), (3612, 12), (12, 12), (5400, 5400)])
def test_timecode_offset_is_removed_without_a_recording(start_s, expected_start_s):
    track = load_track({"a.srt": build_srt([(start_s, start_s + 4, "Today we study rivers.")])})
    assert (track.units[0].start_s, track.end_s) == (expected_start_s, expected_start_s + 4)
