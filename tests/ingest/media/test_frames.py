import subprocess
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from causalchapter.errors import InputError
from causalchapter.ingest.media import frames
from causalchapter.ingest.media.container import open_recording
from causalchapter.ingest.media.slides import extract_changed_frames
from support.inputs import make_slide, write_video


def read_sample_times(path, sample_frames=frames.sample_keyframes):
    with open_recording(path) as recording:
        sample_times = [round(time_s, 1) for time_s, _ in sample_frames(recording)]
        recording.measure_duration()  # Raises InputError if sampling left the recording in an inconsistent state.
    return sample_times


def measure_duration(path):
    """Measures after sampling, as the product does."""
    with open_recording(path) as recording:
        list(frames.sample_keyframes(recording))
        return recording.measure_duration()


def read_changed_frames(path):
    with open_recording(path) as recording:
        return list(extract_changed_frames(recording))


def write_static_video(path, duration_s, **options):
    return write_video(path, lambda _: make_slide(0), duration_s, **options)


@pytest.mark.parametrize(
    ("keyframe_interval_s", "expected_times"),
    [(10, [0, 10, 20]), (1, list(range(0, 30, 2))), (100, list(range(0, 30, 5)))],
    ids=["every keyframe", "short GOPs", "long GOP"],
)
def test_keyframe_sampling_interval_is_bounded(tmp_path, keyframe_interval_s, expected_times):
    path = write_static_video(tmp_path / "a.mp4", 30, keyframe_interval_s=keyframe_interval_s)
    assert read_sample_times(path) == expected_times
    assert measure_duration(path) == 30


def test_repeated_keyframes_are_skipped_but_an_added_line_is_sampled(tmp_path):
    def render_image(time_s):
        image = make_slide(1 if time_s >= 80 else 0)
        image[100:104, 20:200:3] = 255 if time_s >= 52 else 0
        return image

    path = write_video(tmp_path / "a.mp4", render_image, 100)
    observer = SimpleNamespace(is_static=True, is_new_frame=lambda frame: False)
    sample_times = read_sample_times(path, partial(frames.sample_keyframes, observer=observer))
    assert {55, 80} < set(sample_times)
    assert len(sample_times) < 10
    assert max(np.diff(sample_times)) <= 30


@pytest.mark.parametrize("change_s", [70, 80, 90])
def test_slide_change_on_keyframe_of_similar_size_has_exact_time(tmp_path, change_s):
    path = write_video(tmp_path / "a.mp4", lambda time_s: make_slide(2 if time_s >= change_s else 1), 150, fps=1)
    assert [(frame.time_s, frame.is_slide) for frame in read_changed_frames(path)] == [(0, False), (change_s, True)]


def test_uniform_sampling_is_evenly_spaced_and_limited_to_frame_count(tmp_path):
    path = write_static_video(tmp_path / "a.mp4", 40, keyframe_interval_s=3)
    assert read_sample_times(path, partial(frames.sample_uniformly, duration_s=40, count=4)) == [0, 10, 20, 30]
    assert len(read_sample_times(path, partial(frames.sample_uniformly, duration_s=40, count=500))) == 80


def test_sample_every_second_yields_one_frame_per_second(tmp_path):
    path = write_static_video(tmp_path / "a.mp4", 7)
    assert read_sample_times(path, frames.sample_every_second) == list(range(7))


@pytest.mark.parametrize("suffix", ["ts", "mkv"])
def test_times_are_relative_to_container_start_time(tmp_path, suffix):
    path = write_static_video(tmp_path / f"a.{suffix}", 12, start_s=600)
    assert read_sample_times(path) == [0, 5, 10]
    assert measure_duration(path) == pytest.approx(12, abs=0.6)


def test_moving_camera_inset_is_not_detected_as_change(tmp_path):
    def render_image(time_s):
        image = make_slide(int(time_s // 60))
        image[120:, 240:] = make_slide(100 + int(2 * time_s))[:60, :80]
        return image

    changed_frames = read_changed_frames(write_video(tmp_path / "a.mp4", render_image, 240))
    assert [frame.time_s for frame in changed_frames if frame.is_slide] == [60, 120, 180]
    assert [frame.time_s for frame in changed_frames if frame.time_s > 20] == [60, 120, 180]


def test_footage_is_sampled_sparsely_and_following_slide_is_detected(tmp_path):
    path = write_video(tmp_path / "a.mp4", lambda time_s: make_slide(int(min(time_s, 200))), 230)
    changed_frames = read_changed_frames(path)
    assert len(changed_frames) < 15
    assert 200 <= changed_frames[-1].time_s <= 205


def test_truncated_file_error_includes_declared_duration(tmp_path):
    path = write_video(tmp_path / "a.mp4", lambda time_s: make_slide(int(time_s)), 40, movflags="faststart")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="truncated: it claims 0:00:40"):
        measure_duration(path)


@pytest.mark.parametrize(
    "content",
    [np.random.default_rng(0).bytes(5000), b"ffconcat version 1.0\nfile other.mp4\n", b""],
    ids=["random bytes", "playlist", "empty"],
)
def test_non_media_content_is_rejected(tmp_path, content):
    write_static_video(tmp_path / "other.mp4", 2)
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match="not audio or video"):
        measure_duration(tmp_path / "a.mp4")


def test_invalid_utf_8_in_chapter_title_is_replaced(tmp_path):
    (tmp_path / "chapters").write_bytes(b";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/1\nSTART=0\nEND=5\ntitle=Caf\xe9\n")
    input_arguments = ["-i", write_static_video(tmp_path / "a.mp4", 5), "-i", tmp_path / "chapters"]
    subprocess.run(["ffmpeg", "-v", "error", *input_arguments, "-c", "copy", tmp_path / "b.mkv"], check=True)
    with open_recording(tmp_path / "b.mkv") as recording:
        assert [marker.title for marker in recording.read_chapter_markers()] == ["Caf\ufffd"]
