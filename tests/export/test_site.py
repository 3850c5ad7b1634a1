"""What a site's export publishes and withdraws. test_site_page.py opens the site in a browser."""

import shutil
import socket
import subprocess

import av
import numpy as np
import pytest
from PIL import Image

from causalchapter.errors import InputError
from causalchapter.export.site.documents import parse_lecture_script
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.records.chapter import ChapterMarker
from causalchapter.records.transcript import Unit
from causalchapter.store.hashing import hash_values
from causalchapter.store.locations import open_filesystem
from causalchapter_jobs import export
from support.inputs import BREAD_VIDEO, make_slide
from support.outputs import commit_result, open_store
from support.processes import run_cli

BREAD_COLUMNS = {"source": str(BREAD_VIDEO.parent), "media": BREAD_VIDEO.name, "duration_s": 116}
PICTURE_INPUT = ["-f", "lavfi", "-i", "testsrc=size=161x91:rate=5:duration=3"]
SOUND_INPUT = ["-f", "lavfi", "-i", "sine=duration=3"]


def export_site(output, destination, **settings):
    return export(output, destination, format="site", **settings)


def commit_lecture(output, video_id, word, **columns):
    """`word` occurs only in this lecture's transcript."""
    return commit_result(output, video_id, ["One", "Two"], [0, 1], [Unit(0, 1, word)], content_id=None, **columns)


def set_approval(output, video_id, approved):
    store = open_store(output)
    result = store.read_result(video_id)
    store.edits.save(result.report, [ChapterMarker(0, "Edited")], approved, result.edit.revision)


def read_all_bytes(destination):
    paths = sorted(path for path in destination.rglob("*") if path.is_file())
    return b"".join(str(path.relative_to(destination)).encode() + path.read_bytes() for path in paths)


def read_media(destination, result):
    (name,) = result.files.values()
    return parse_lecture_script((destination / name).read_bytes()).media


def run_ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", *arguments], check=True)


def test_a_later_export_withdraws_every_trace_of_an_unapproved_lecture(output, destination):
    commit_lecture(output, "c/a", "aardvark", **BREAD_COLUMNS)
    commit_lecture(output, "d/b", "buffalo")
    for video_id in ("c/a", "d/b"):
        set_approval(output, video_id, True)
    export_site(output, destination, course="c")
    export_site(output, destination, approved=True)
    assert len(list(destination.glob("media/*"))) == 2
    idle_result = export_site(output, destination, approved=True)
    assert idle_result.new_files + idle_result.changed_files + idle_result.removed_files == []

    set_approval(output, "c/a", False)
    export_site(output, destination, approved=True)
    assert b"aardvark" not in read_all_bytes(destination)
    assert b"buffalo" in read_all_bytes(destination)
    assert not list(destination.glob("media/*"))

    set_approval(output, "d/b", False)
    assert export_site(output, destination, approved=True).files == {}
    assert b"buffalo" not in read_all_bytes(destination)


def test_an_export_of_one_course_leaves_the_other_courses_in_the_site(output, destination):
    commit_lecture(output, "c/a", "aardvark")
    commit_lecture(output, "d/b", "buffalo")
    progress_counts = []
    export_site(output, destination, progress=lambda *counts: progress_counts.append(counts))
    assert sorted(progress_counts) == [(1, 2), (2, 2)]
    site = export_site(output, destination, course="c", approved=True).site
    assert (site.lecture_count, site.withdrawn_count) == (1, 1)
    index = read_all_bytes(destination / "search")
    assert (b"aardvark" in index, b"buffalo" in index) == (False, True)


def test_a_damaged_lecture_stays_as_it_was_published(output, destination):
    commit_lecture(output, "a", "aardvark", **BREAD_COLUMNS)
    export_site(output, destination)
    (output / f"transcripts/{hash_values('a')}.parquet").write_bytes(b"PAR1")
    result = export_site(output, destination)
    assert (list(result.failed), result.removed_files, result.changed_files) == (["a"], [], [])


def test_a_site_follows_a_moved_output_and_rejects_any_other(output, destination, tmp_path):
    commit_lecture(output, "a", "aardvark", input_bytes=1)
    commit_lecture(output, "b", "buffalo", input_bytes=2)
    export_site(output, destination)
    commit_lecture(tmp_path / "other", "c", "camel", input_bytes=3)
    with pytest.raises(InputError, match="another output"):
        export_site(tmp_path / "other", destination)

    moved_output = output.rename(tmp_path / "moved")
    set_approval(moved_output, "b", True)
    export_site(moved_output, destination, approved=True)
    assert b"aardvark" not in read_all_bytes(destination)


def test_a_page_or_a_theme_of_the_user_is_never_replaced(output, destination):
    commit_lecture(output, "a", "aardvark")
    destination.mkdir()
    for name in ("index.html", "theme.css"):
        (destination / name).write_text("own")
    with pytest.raises(InputError, match=r"index\.html already exists"):
        export_site(output, destination)
    assert b"aardvark" not in read_all_bytes(destination)
    (destination / "index.html").unlink()
    stdout, _ = run_cli("export", output, destination, "--format", "site")
    assert f"{destination}/index.html" in stdout
    assert (destination / "theme.css").read_text() == "own"


def test_a_site_holds_no_path_setting_author_or_tag(output, destination, tmp_path):
    source = tmp_path / "private-directory/a.mp4"
    source.parent.mkdir()
    run_ffmpeg("-i", BREAD_VIDEO, "-t", "3", "-c", "copy", "-metadata", "artist=private-artist", source)
    columns = {"source": str(tmp_path), "media": str(source), "course": None, "settings": '{"url": "private-url"}'}
    report = commit_lecture(output, str(source)[1:-4], "aardvark", warning="private-warning", **columns)
    open_store(output).edits.save(report, [ChapterMarker(0, "Edited")], True, 0, author="private-author")
    assert read_media(destination, export_site(output, destination)).recording
    published = read_all_bytes(destination)
    assert b"private-" not in published
    assert str(tmp_path).encode() not in published
    assert f'"{socket.gethostname()}"'.encode() not in published


@pytest.mark.parametrize(
    ("filename", "arguments", "expected_codecs"),
    [
        (
            "a.mkv",
            [*PICTURE_INPUT, *SOUND_INPUT, "-s", "160x90", "-pix_fmt", "yuv420p", "-c:a", "ac3"],
            ["h264", "aac"],
        ),
        ("a.webm", [*PICTURE_INPUT, *SOUND_INPUT, "-pix_fmt", "yuv420p", "-deadline", "realtime"], ["vp9", "opus"]),
        ("a.ts", [*PICTURE_INPUT, *SOUND_INPUT, "-r", "25", "-output_ts_offset", "600"], ["h264", "aac"]),
        ("a.wmv", [*PICTURE_INPUT, *SOUND_INPUT, "-s", "160x90"], ["h264", "aac"]),
        ("a.avi", [*PICTURE_INPUT, *SOUND_INPUT], ["h264", "aac"]),
        ("a.mp3", SOUND_INPUT, ["mp3"]),
        ("a.mp3", [*SOUND_INPUT, "-ar", "8000"], ["aac"]),
        ("a.wav", SOUND_INPUT, ["aac"]),
    ],
)
def test_a_recording_becomes_an_mp4_on_the_same_clock(
    output, destination, tmp_path, filename, arguments, expected_codecs
):
    run_ffmpeg(*arguments, tmp_path / filename)
    commit_lecture(output, "a", "aardvark", source=str(tmp_path), media=filename, duration_s=3)
    result = export_site(output, destination)
    assert result.warnings == {}
    media = read_media(destination, result)
    with av.open(destination / media.recording) as container:
        assert [stream.cctx.codec.canonical_name for stream in container.streams] == expected_codecs
        for stream in container.streams:
            assert float(stream.start_time * stream.time_base) == pytest.approx(0, abs=0.15)
            assert float(stream.duration * stream.time_base) == pytest.approx(3, abs=0.25)
        assert max(np.abs(frame.to_ndarray()).max() for frame in container.decode(audio=0)) > 0.05
    assert (media.thumbnails and Image.open(destination / media.thumbnails).size) == (
        (320, 360) if len(expected_codecs) == 2 else None
    )


def test_a_recording_whose_clock_restarts_keeps_both_parts(output, destination, tmp_path):
    run_ffmpeg(*PICTURE_INPUT, *SOUND_INPUT, "-r", "25", tmp_path / "part.ts")
    (tmp_path / "a.ts").write_bytes(2 * (tmp_path / "part.ts").read_bytes())
    commit_lecture(output, "a", "aardvark", source=str(tmp_path), media="a.ts", duration_s=6)
    with av.open(destination / read_media(destination, export_site(output, destination)).recording) as container:
        durations_s = [float(stream.duration * stream.time_base) for stream in container.streams]
    assert durations_s == pytest.approx([6, 6], abs=0.25)


def test_a_rotated_recording_stays_upright_when_it_is_encoded(output, destination, tmp_path):
    with av.open(tmp_path / "a.mov", "w") as container:
        stream = container.add_stream("mpeg4", 5, width=320, height=180)
        stream.set_display_rotation(90)
        for index in range(15):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(make_slide(index), "rgb24")))
        container.mux(stream.encode())
    commit_lecture(output, "a", "aardvark", source=str(tmp_path), media="a.mov", duration_s=3)
    with av.open(destination / read_media(destination, export_site(output, destination)).recording) as container:
        assert [frame.rotation for frame in container.decode()] == [90] * 15


def test_a_mute_recording_gets_the_sound_of_the_screen_recording(output, destination, tmp_path):
    run_ffmpeg(*PICTURE_INPUT, tmp_path / "a.mp4")
    run_ffmpeg(*PICTURE_INPUT, *SOUND_INPUT, tmp_path / "screen.mp4")
    commit_lecture(output, "a", "aardvark", source=str(tmp_path), media="a.mp4", slides="screen.mp4", slides_offset_s=2)
    media = read_media(destination, export_site(output, destination))
    with av.open(destination / media.recording) as container:
        assert next(container.decode(audio=0)).time == pytest.approx(2, abs=0.1)
    assert (media.screen is not None, media.screen_offset_s) == (True, 2)


def test_a_recording_with_a_silent_default_track_is_published_with_its_speech_track(output, destination, tmp_path):
    track_options = ["-map", "0:a", "-map", "0:a", "-filter:a:0", "volume=0", "-disposition:a:1", "0"]
    run_ffmpeg("-t", "10", "-i", BREAD_VIDEO, *track_options, tmp_path / "a.mp4")
    commit_lecture(output, "a", "aardvark", source=str(tmp_path), media="a.mp4", duration_s=10)
    media = read_media(destination, export_site(output, destination))
    with av.open(destination / media.recording) as container:
        assert len(container.streams.audio) == 1
        assert max(np.abs(frame.to_ndarray()).max() for frame in container.decode(audio=0)) > 0.1


def test_a_copied_recording_needs_its_source_no_more_and_is_not_scanned(output, tmp_path):
    archive = tmp_path / "archive"
    archive.mkdir()
    shutil.copy(BREAD_VIDEO, archive / "a.mp4")
    commit_lecture(output, "a", "aardvark", source=str(archive), media="a.mp4", duration_s=116)
    export_site(output, archive / "site")
    assert [lecture.video_id for lecture in scan_archive(archive).lectures] == ["a"]

    (archive / "a.mp4").unlink()
    set_approval(output, "a", True)
    assert export_site(output, archive / "site").warnings == {}
    assert "without its main recording" in export_site(output, tmp_path / "second").warnings["a"][0]
    export_site(output, archive / "site", recordings=False)
    assert not list(archive.glob("site/media/*"))


def test_a_site_on_s3_has_the_content_types_that_browsers_require(output, bucket):
    commit_lecture(output, "a", "aardvark", **BREAD_COLUMNS)
    assert export_site(output, bucket).warnings == {}
    filesystem = open_filesystem(bucket)
    content_types = {
        entry.name.rpartition(".")[2]: filesystem._call("head_object", entry.name)["ContentType"]
        for entry in filesystem.list()
    }
    assert content_types == {
        "html": "text/html",
        "css": "text/css",
        "js": "text/javascript",
        "svg": "image/svg+xml",
        "jpg": "image/jpeg",
        "mp4": "video/mp4",
    }
