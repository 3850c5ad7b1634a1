import os
import shutil
import struct

import pytest

from causalchapter.ingest import dry_run
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.ingest.dry_run import build_dry_run_report
from causalchapter.store.locations import MAX_TEXT_BYTES
from support.inputs import BREAD_VIDEO, make_slide, write_video


def build_report(directory):
    archive = scan_archive(directory)
    return build_dry_run_report(archive, archive.lectures, None)


def write_sparse_file(path, size):
    path.touch()
    os.truncate(path, size)


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("a.vtt", MAX_TEXT_BYTES + 1, "limit of 32 MiB"),
        ("a.mp4", dry_run.MAX_RECORDING_BYTES + 1, "limit of 1 TiB"),
        ("a.srt", 0, "holds no timed speech"),
    ],
)
def test_the_size_of_every_file_is_checked(tmp_path, monkeypatch, name, size, message):
    monkeypatch.setattr(dry_run, "MAX_CHECKED_FILES", 0)
    write_sparse_file(tmp_path / name, size)
    report = build_report(tmp_path)
    assert report.file_usage[name].startswith("fails: ")
    assert message in report.file_usage[name]
    assert report.bytes_to_fetch == 0


def test_captions_and_recordings_over_the_duration_limit_would_fail(tmp_path):
    cues = [f"{hour:02}:00:00.000 --> {hour:02}:00:04.000\nThis is hour {hour}." for hour in range(60)]
    (tmp_path / "a.vtt").write_text("\n\n".join(["WEBVTT", *cues]))
    write_video(tmp_path / "b.mkv", lambda time_s: make_slide(0), duration_s=4, fps=1)
    data = (tmp_path / "b.mkv").read_bytes()
    offset = data.index(b"\x44\x89\x88") + 3  # Matroska's Duration element, a float of 8 bytes in milliseconds.
    (tmp_path / "b.mkv").write_bytes(data[:offset] + struct.pack(">d", 49 * 3600e3) + data[offset + 8 :])
    assert ["limit of 48 hours" in lecture.error for lecture in build_report(tmp_path).lectures] == [True, True]


def test_a_recording_whose_captions_are_over_the_limit_would_be_transcribed(tmp_path):
    shutil.copy(BREAD_VIDEO, tmp_path / "a.mp4")
    write_sparse_file(tmp_path / "a.vtt", MAX_TEXT_BYTES + 1)
    report = build_report(tmp_path)
    assert "skipped: larger than the limit of 32 MiB" in report.file_usage["a.vtt"]
    assert report.speech_hours > 0
