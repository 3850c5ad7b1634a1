import errno
import json
import os

import pytest

from causalchapter.errors import InputError
from causalchapter.ingest.archive import streams
from causalchapter.ingest.archive.archive import list_files, restore_stored_parts
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.ingest.subtitle_loading import load_cues
from causalchapter.records.report import DONE, Report
from causalchapter.store.locations import open_filesystem
from support.inputs import build_webvtt

SPEECH = build_webvtt([(0, 4, "Today we study rivers."), (4, 8, "A river carries water to the sea.")])
WHISPER_JSON = json.dumps({"segments": [{"start": 0, "end": 4, "text": "Today we study rivers."}]})


def scan_files(directory, contents):
    """`contents` is the text of each file, or the names of empty files."""
    for name, text in (dict.fromkeys(contents.split(), "") if isinstance(contents, str) else contents).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return scan_archive(directory)


def summarize_lectures(archive):
    return {
        lecture.video_id: lecture.error or " ".join(entry.name for entry in list_files(lecture))
        for lecture in archive.lectures
        if lecture.is_lecture
    }


@pytest.mark.parametrize(
    ("video_id", "used_names", "unused_names"),
    [
        ("m", "m/video/webcams.webm m/deskshare/deskshare.webm m/caption_en.vtt", ""),
        ("m", "m/video/webcams.mp4 m/caption_de.vtt", "m/video/webcams.webm"),
        ("video/webcams", "video/webcams.mp4 deskshare/deskshare.mp4 caption_en.vtt", "video/webcams.webm"),
        ("m", "m/camera/video.mp4 m/screen/video.mp4", ""),
        ("01", "camera/01.mp4 screen/01.mp4 01.srt", ""),
        ("L1", "L1-s2-full.mp4 L1-s1-full.mp4 L1-transcript.vtt L1.chapters.txt", ""),
        ("L1", "L1-s2-low.mp4 L1-s1-full.mp4 L1-s1-full.srt", ""),
        ("L1", "L1-s1-full.mp4 L1.vtt", ""),
        ("L1", "L1_stream2.mp4 L1_stream1.mp4 L1.vtt", ""),
        ("w", "w/hd2.mp4 w/hd1.mp4 w/transcript.vtt", "w/hd3.mp4"),
        ("w", "w/s2q1.mp4 w/s0q1.mp4 w/s1q1.mp4", ""),
        ("X", "X.f137.mp4 X.f140.m4a X.en.vtt", ""),
        ("X", "X.f248.webm X.f251-drc.webm", ""),
        ("X", "X.f399-sr.mp4 X.f140-12.m4a", ""),
        ("cs101.f23", "cs101.f23-s2-full.mp4 cs101.f23-s1-full.mp4", ""),
        ("X", "X.fhls-2400.mp4 X.fhls-audio-high-Original.mp4", ""),
        ("X_[abcdefghijk]", "X_[abcdefghijk].f399.mp4 X_[abcdefghijk].f251.webm", ""),
    ],
)
def test_streams_are_one_lecture(tmp_path, video_id, used_names, unused_names):
    archive = scan_files(tmp_path, f"{used_names} {unused_names}")
    assert summarize_lectures(archive) == {video_id: used_names}
    assert archive.skip_reasons == dict.fromkeys(unused_names.split(), f"another view of {video_id}")


@pytest.mark.parametrize(
    "names",
    [
        "L-s1.mp4 L-s2.mp4",
        "L-s1.mp4 L-s1.vtt L-s2.mp4 L-s2.vtt",
        "L1-s1-full.mp4 L2-s2-full.mp4",
        "L1.mp4 L1-s1-full.mp4 L1-s2-full.mp4",
        "m/video/webcams.webm",
        "camera/01.mp4 screen/01.mp4",
        "cs101.f23.mp4 cs101.f24.mp4",
        "cs101.f23.mp4 cs101.f24.mp3",
        "cs101.f23-lec01.mp4 cs101.f23-lec02.mp4 cs101.f23-lec03.mp3",
        "cs101.f2023-01.mp4 cs101.f2023-02.mp4 cs101.f2023-03.m4a",
        "room.f101_monday.mp4 room.f101_tuesday.mp3",
    ],
)
def test_recordings_without_evidence_of_one_lecture_keep_their_ids(tmp_path, names):
    expected_ids = {name.rpartition(".")[0] for name in names.split()}
    assert summarize_lectures(scan_files(tmp_path, names)).keys() == expected_ids


def test_streams_that_are_stored_separately_keep_their_ids(tmp_path, monkeypatch):
    archive = scan_files(tmp_path, "L1-s1-full.mp4 L1-s2-full.mp4 L1.vtt")
    joined_report = Report("L1", DONE, media="L1-s2-full.mp4", slides="L1-s1-full.mp4")
    assert restore_stored_parts(archive, [joined_report]).lectures == archive.lectures

    restored = restore_stored_parts(archive, [Report("L1-s1-full", DONE, media="L1-s1-full.mp4")])
    monkeypatch.setattr(streams, "_parse_stream", lambda entry: None)
    assert summarize_lectures(restored) == summarize_lectures(scan_archive(tmp_path))
    assert len(restored.lectures) == 3


@pytest.mark.parametrize(
    "name", ["05-sprites.vtt", "06-job-description.vtt", "07-book-chapters.vtt", "08_storyboard.en.vtt"]
)
@pytest.mark.parametrize("has_recording", [False, True])
def test_captions_named_like_a_sidecar_file_are_a_lecture(tmp_path, name, has_recording):
    stem = name.partition(".")[0]
    contents = ({f"{stem}.mp4": ""} if has_recording else {}) | {name: SPEECH}
    assert summarize_lectures(scan_files(tmp_path, contents)) == {stem: " ".join(contents)}


def test_sidecar_files_of_a_lecture_and_tracks_without_speech_are_not_lectures(tmp_path):
    contents = {
        "a.vtt": SPEECH,
        "a-descriptions.vtt": SPEECH,
        "a-chat.json": WHISPER_JSON,
        "b-sprites.vtt": build_webvtt([(0, 5, "b.jpg#xywh=0,0,160,90")]),
        "c_chapters_en.vtt": build_webvtt([(0, 300, "Rivers"), (300, 600, "Deltas")]),
    }
    archive = scan_files(tmp_path, contents)
    assert [(lecture.video_id, len(lecture.labels)) for lecture in archive.lectures] == [("a", 0), ("c", 1)]
    assert archive.skip_reasons.keys() == {"a-descriptions.vtt", "a-chat.json", "b-sprites.vtt"}


@pytest.mark.parametrize("stem", ["output", "generator", "fireside-chat"])
def test_a_transcript_named_like_another_kind_of_json_is_a_lecture(tmp_path, stem):
    contents = {f"{stem}.json": WHISPER_JSON, "out/output.json": '{"format_version": 1}', "out/edits/1.json": "{}"}
    archive = scan_files(tmp_path, contents)
    assert [lecture.video_id for lecture in archive.lectures] == [stem]
    assert archive.skip_reasons.keys() == {"out/output.json", "out/edits/1.json"}


def test_unreadable_directories_and_link_cycles_are_named_and_stop_nothing(tmp_path, monkeypatch):
    scan_files(tmp_path, "a.vtt lost+found/b.vtt")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "parent").symlink_to(tmp_path)
    scan_directory = os.scandir

    def deny_access(path):  # The tests may run as root, whom permissions do not restrict.
        if path.name == "lost+found":
            raise PermissionError(errno.EACCES, "Permission denied")
        return scan_directory(path)

    monkeypatch.setattr(os, "scandir", deny_access)
    archive = scan_archive(tmp_path)
    assert summarize_lectures(archive) == {"a": "a.vtt"}
    assert archive.skip_reasons == {
        "loop": "a broken link",
        "lost+found/": "cannot be listed: Permission denied",
        "parent/": "a link to a directory that contains it",
    }
    assert archive.filesystem.find_unmounted_directory("lost+found/c.vtt") == "lost+found"
    with pytest.raises(PermissionError):
        list(archive.filesystem.list())


def test_names_in_windows_1252_are_decoded_and_can_be_opened(tmp_path):
    directory = tmp_path / os.fsdecode("Été".encode("cp1252"))
    name = os.fsdecode("Géo/Übung – 1.vtt".encode("cp1252"))
    archive = scan_files(directory, {name: SPEECH, os.fsdecode(b"\xe9.vtt"): "", "é.vtt": SPEECH})
    assert [lecture.video_id for lecture in archive.lectures] == ["Géo/Übung – 1", "é"]
    assert list(archive.skip_reasons) == ["\\xe9.vtt"]
    assert archive.filesystem.uri == f"{tmp_path}/Été"
    reopened = open_filesystem(archive.filesystem.uri)
    assert all(load_cues(reopened, *lecture.subtitles) for lecture in archive.lectures)
    assert len(scan_archive(directory / name).lectures) == 1


def test_a_directory_without_lectures_gives_the_reasons(tmp_path):
    with pytest.raises(InputError, match=r"none of its 2 files .*; 2 of them: an unfinished download"):
        scan_files(tmp_path, "a.mp4.part b.mp4.part")
