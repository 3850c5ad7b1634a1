"""The main job on an archive in MinIO that has many platforms' layouts and some corrupt files."""

import pytest

from causalchapter.store.identity import SAMPLE_BYTES, SAMPLE_COUNT
from causalchapter.store.locations import open_filesystem
from causalchapter_jobs import chapter, status
from support.formats import SUBTITLE_SAMPLES
from support.inputs import BREAD_VIDEO, HASHING_SUBTITLES, ROOT, TIDES_SUBTITLES, build_webvtt, make_slide, write_video
from support.processes import run_cli

pytestmark = pytest.mark.slow

SPEECH_MODEL = "openai/whisper-tiny"
ZOOM_ID = "zoom/GMT20260105-090000_Recording"
FAILING_IDS = ["bad/corrupt", "bad/cut", "bad/twice", "whisper/cut"]
#: The listing, and the responses to the test's uploads.
MAX_OVERHEAD_BYTES = 20_000


def build_archive_files(temporary_directory):
    bread_video = BREAD_VIDEO.read_bytes()
    bread_script = " ".join((ROOT / "examples/bread.txt").read_text().splitlines()[1::2])
    mute_path = write_video(temporary_directory / "mute.mp4", lambda time_s: make_slide(int(time_s // 40)), 115)
    mute_video = mute_path.read_bytes()
    faststart_path = temporary_directory / "faststart.mp4"
    write_video(faststart_path, lambda time_s: make_slide(int(time_s)), 60, movflags="faststart")
    faststart_video = faststart_path.read_bytes()
    return {
        "yt/Tides [dQw4w9WgXcQ].en-orig.vtt": TIDES_SUBTITLES.read_bytes(),
        "yt/Tides [dQw4w9WgXcQ].de.vtt": b"never read",
        "yt/Tides [dQw4w9WgXcQ].live_chat.json": b"{}",
        f"{ZOOM_ID}_640x360.mp4": bread_video,
        f"{ZOOM_ID}.m4a": b"never read",
        f"{ZOOM_ID}.transcript.vtt": build_webvtt([(0, 115, bread_script)]).encode(),
        "opencast/presenter.mp4": bread_video,
        "opencast/presentation.mp4": mute_video,
        "opencast/episode.xml": b"<dublincore/>",
        "edx/7f-en.sjson": SUBTITLE_SAMPLES["sjson"].encode(),
        "coursera/01_mute.mp4": mute_video,
        "udemy/001 Hashing.mp4": mute_video,
        "udemy/001 Hashing_en.srt": HASHING_SUBTITLES.read_text().encode("utf-16"),
        "whisper/talk.json": SUBTITLE_SAMPLES["whisper"].encode(),
        "whisper/cut.json": SUBTITLE_SAMPLES["whisper"][:-30].encode(),
        "bad/corrupt.mp4": bread_video[:9000],
        "bad/cut.mp4": faststart_video[: len(faststart_video) // 2],
        "bad/twice.mp4": b"",
        "bad/twice.mkv": b"",
    }


def count_identification_bytes(name, data):
    """Identifying a lecture reads samples of each recording, and all of each subtitle file."""
    return min(len(data), SAMPLE_COUNT * SAMPLE_BYTES) if name.endswith(".mp4") else len(data)


def test_a_mixed_archive_takes_one_run_that_identifies_and_fetches_each_object_once(minio, bucket, tmp_path):
    files = build_archive_files(tmp_path)
    archive = open_filesystem(bucket)
    for name, data in files.items():
        archive.write(name, data)
    output = tmp_path / "output"

    stdout, _ = run_cli("chapter", bucket, output, "--no-titles", "--speech-model", SPEECH_MODEL, expected_status=1)
    captioned_ids = ["yt/Tides [dQw4w9WgXcQ]", ZOOM_ID, "edx/7f", "udemy/001 Hashing", "whisper/talk"]
    result = status(output, chapters=True)
    assert {report.video_id: (report.status, report.transcript_source) for report in result.reports} == {
        **dict.fromkeys(captioned_ids, ("done", "captions")),
        **dict.fromkeys(FAILING_IDS, ("failed", None)),
        "opencast": ("done", "speech"),
        "coursera/01_mute": ("no_speech", None),
    }
    assert "bad/cut.mp4: truncated" in stdout
    assert "warning  udemy/001 Hashing: the captions end at 0:04" in stdout
    assert result.causes["truncated: it claims N but ends at N"] == 1
    expected_bytes = sum(len(data) + count_identification_bytes(name, data) for name, data in files.items())
    assert expected_bytes - 100 < minio.get_bytes_sent(bucket) < expected_bytes + MAX_OVERHEAD_BYTES
    assert not list(output.glob("_cache/*/chunks*"))

    settings = {"titles": False, "speech_model": SPEECH_MODEL}
    plan = chapter(bucket, output, **settings, dry_run=True).plan
    assert [task.report.video_id for task in plan.to_do] == FAILING_IDS

    archive.delete_directory("bad")
    archive.delete_directory("whisper")
    archive.write("elsewhere/renamed.json", files["whisper/talk.json"])
    rerun = chapter(bucket, output, **settings)
    assert rerun.log_directory is None
    assert rerun.plan.up_to_date == 6
    assert sorted(report.video_id for report in rerun.plan.removed) == FAILING_IDS
    assert status(output, chapters=True).chapters["elsewhere/renamed"] == result.chapters["whisper/talk"]
    assert len(status(output).reports) == 11

    chapter(bucket, output, **settings, prune=True)
    assert status(output).failures == {}
