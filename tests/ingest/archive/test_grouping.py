import unicodedata

import pytest

from causalchapter.errors import InputError
from causalchapter.ingest.archive.grouping import LectureGrouper
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.ingest.subtitle_loading import group_subtitle_files
from causalchapter.records.lecture_files import FileEntry
from causalchapter.store.locations import open_filesystem

ZOOM_STEM = "GMT20260105-090000_Recording"


def group_files(names):
    return LectureGrouper(FileEntry(name, 1, "") for name in names).lectures


def list_selected_files(lecture):
    """Returns the names of the recording, the slides and the subtitle files that would be read."""
    recordings = [entry.name for entry in (lecture.media, lecture.slides) if entry]
    subtitles = [group[0].entry.name for group in group_subtitle_files(lecture, None)]
    return recordings + subtitles


def summarize_lectures(lectures):
    """Maps each video_id to the lecture's error, or else to its selected files."""
    return {
        lecture.video_id: lecture.error or list_selected_files(lecture) for lecture in lectures if lecture.is_lecture
    }


def expand_braces(pattern):
    """Expands "a{.mp4,.vtt}" to ["a.mp4", "a.vtt"]."""
    prefix, _, suffixes = pattern.removesuffix("}").partition("{")
    return [prefix + suffix for suffix in suffixes.split(",")]


LAYOUTS = {
    "yt-dlp": (
        "c/A [dQw4w9WgXcQ]{.MP4,.en.vtt,.en-orig.vtt,.de.vtt,.info.json,.live_chat.json,.webp,.chapters.vtt}",
        {"c/A [dQw4w9WgXcQ]": ["c/A [dQw4w9WgXcQ].MP4", "c/A [dQw4w9WgXcQ].en.vtt"]},
    ),
    "yt-dlp, unmerged": ("A [x]{.f137.mp4,.f140.m4a,.temp.mp4,.mp4.part}", {"A [x]": ["A [x].f137.mp4"]}),
    "Zoom": (
        ZOOM_STEM + "{_1920x1080.mp4,_as_1920x1080.mp4,_avo_640x360.mp4,.m4a,.cc.vtt,.transcript.vtt,newChat.txt}",
        {ZOOM_STEM: [f"{ZOOM_STEM}_1920x1080.mp4", f"{ZOOM_STEM}.transcript.vtt"]},
    ),
    "Zoom, views only": (
        ZOOM_STEM + "{_as_1920x1080.mp4,_avo_640x360.mp4,_gvo_1280x720.mp4}",
        {ZOOM_STEM: [f"{ZOOM_STEM}_avo_640x360.mp4", f"{ZOOM_STEM}_as_1920x1080.mp4"]},
    ),
    "Zoom, local": (
        "m/{video1234567.mp4,audio1234567.m4a,closed_caption.vtt,chat.txt}",
        {"m/video1234567": ["m/video1234567.mp4", "m/closed_caption.vtt"]},
    ),
    "streams in a directory": (
        "w1/{presenter.mp4,presentation.mp4,captions.vtt}",
        {"w1": ["w1/presenter.mp4", "w1/presentation.mp4", "w1/captions.vtt"]},
    ),
    "streams by suffix": ("w1{_camera.mp4,_screen.mp4,.srt}", {"w1": ["w1_camera.mp4", "w1_screen.mp4", "w1.srt"]}),
    "no streams": ("{1_camera.mp4,2_screen.mp4}", {"1_camera": ["1_camera.mp4"], "2_screen": ["2_screen.mp4"]}),
    "Open edX": (
        "{7f.mp4,7f-en.srt,subs_a9.srt.sjson}",
        {"7f": ["7f.mp4", "7f-en.srt"], "subs_a9": ["subs_a9.srt.sjson"]},
    ),
    "Coursera": (
        "{a/01_x.mp4,a/01_x.en.srt,a/01_x.zh-CN.srt,a/01_x.en.txt,b/01_x.mp4}",
        {"a/01_x": ["a/01_x.mp4", "a/01_x.en.srt", "a/01_x.zh-CN.srt"], "b/01_x": ["b/01_x.mp4"]},
    ),
    "Udemy": (
        "001 Use it{.mp4,_en.srt,_pt_BR.srt,.ts}",
        {"001 Use it": ["001 Use it.mp4", "001 Use it_en.srt", "001 Use it_pt_BR.srt"]},
    ),
    "Panopto subtitles": (
        "L1{.mp4,_Captions_English (United States).srt}",
        {"L1": ["L1.mp4", "L1_Captions_English (United States).srt"]},
    ),
    "Whisper": ("a{.mp3,.mp3.json,.mp3.tsv,.mp3.vtt,.mp3.txt}", {"a": ["a.mp3", "a.mp3.vtt"]}),
    "manual before automatic subtitles": ("a{.mp4,.en.auto.vtt,.en.srt}", {"a": ["a.mp4", "a.en.srt"]}),
    "subtitles in a sibling directory": (
        "{videos/A.mp4,subs/a.en.srt}",
        {"videos/A": ["videos/A.mp4", "subs/a.en.srt"]},
    ),
    "subtitles without recordings": (
        "{b.v2.srt,b.old.srt,what-is-it.srt,In.French.srt,In.German.srt,c-en.srt,d.de.vtt,e.1.vtt}",
        {stem: [f"{stem}.srt"] for stem in ("b.v2", "b.old", "what-is-it", "In.French", "In.German")}
        | {"c": ["c-en.srt"], "d": ["d.de.vtt"], "e.1": ["e.1.vtt"]},
    ),
    "a language in the recording's name": ("a.de{.mp4,.vtt}", {"a.de": ["a.de.mp4", "a.de.vtt"]}),
    "skipped files": (
        "{__MACOSX/a.mp4,s/i.m3u8,s/001.ts,a_chapters_en.vtt,a_thumbnails.vtt,a.pdf,a.mp4}",
        {"a": ["a.mp4"]},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_platform_layout_is_grouped_into_expected_lectures(layout):
    pattern, expected = LAYOUTS[layout]
    assert summarize_lectures(group_files(expand_braces(pattern))) == expected


def test_nfd_recording_name_matches_nfc_subtitle_name():
    names = [unicodedata.normalize("NFD", "Übung.mp4"), "Übung.srt"]
    assert list(summarize_lectures(group_files(names)).values()) == [names]


@pytest.mark.parametrize(
    "names", [["a.mp4", "a.mkv"], ["a.mp3", "a.wav"], ["a/camera.mp4", "a/presenter.mp4", "a/slides.mp4"]]
)
def test_duplicate_video_id_sets_lecture_error(names):
    assert "would share one id" in summarize_lectures(group_files(names))["a"]


PANOPTO_MANIFEST = """<Session xmlns="http://tempuri.org/UniversalCaptureSpecification/v1"><Videos>
<Video><Start>PT0S</Start><File>1.mp4</File><Type>Primary</Type></Video>
<Video><Start>PT1M2.5S</Start><File>2.mp4</File><Type>Secondary</Type></Video></Videos></Session>"""
OPENCAST_MANIFEST = """<mediapackage xmlns="http://mediapackage.opencastproject.org" id="e1"><media>
<track type="presentation/source"><url>https://example.org/assets/t2/b%20b.mp4</url></track>
<track type="presenter/source"><url>t1/a.mp4</url></track></media><attachments>
<attachment type="captions/vtt+en"><url>../secret.vtt</url></attachment></attachments></mediapackage>"""


@pytest.mark.parametrize("storage", ["local", "s3"])
def test_platform_manifest_pairs_streams_and_ignores_paths_outside_its_directory(storage, tmp_path, request):
    files = open_filesystem(tmp_path if storage == "local" else request.getfixturevalue("bucket") + "/in")
    for name in ("p/1.mp4", "p/2.mp4", "p/1.srt", "o/t1/a.mp4", "o/t2/b b.mp4", "secret.vtt"):
        files.write(name, b"")
    files.write("p/ucs.xml", PANOPTO_MANIFEST.encode("utf-16"))
    files.write("o/manifest.xml", OPENCAST_MANIFEST.encode())
    lectures = scan_archive(files.uri).lectures
    assert summarize_lectures(lectures) == {
        "o": ["o/t1/a.mp4", "o/t2/b b.mp4"],
        "p": ["p/1.mp4", "p/2.mp4", "p/1.srt"],
        "secret": ["secret.vtt"],
    }
    opencast, panopto, _ = lectures
    assert panopto.slides_offset_s == 62.5
    assert opencast.platform_id == "e1"


def test_scan_terminates_on_symlink_loop_and_single_file_includes_its_subtitles(tmp_path):
    for name in ("a.mp4", "a.en.vtt", "b.vtt", "._a.mp4"):
        (tmp_path / name).touch()
    (tmp_path / "again").symlink_to(tmp_path)
    assert [lecture.video_id for lecture in scan_archive(tmp_path).lectures] == ["a", "b"]
    assert summarize_lectures(scan_archive(tmp_path / "a.mp4").lectures) == {"a": ["a.mp4", "a.en.vtt"]}
    with pytest.raises(InputError, match="no such file or directory"):
        scan_archive(tmp_path / "c.mp4")


def test_directory_depth_over_limit_is_rejected(tmp_path):
    tmp_path.joinpath(*"a" * 70).mkdir(parents=True)
    with pytest.raises(InputError, match="nested more than 64 deep"):
        scan_archive(tmp_path)


def test_s3_listing_is_paginated_beyond_1000_keys(bucket):
    files = open_filesystem(bucket)
    for number in range(1003):
        files.write(f"{number}.vtt", b"")
    assert len(scan_archive(bucket).lectures) == 1003
