import csv
import html
import json
from xml.etree import ElementTree

import av
import pytest

from causalchapter.export.bulk_formats import BULK_FORMATS
from causalchapter.export.formats import RENDERERS
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.records.transcript import Unit
from causalchapter.store.export_ledger import BACKUP_NAME, LEDGER_NAME, TEXT_FORMAT_SUFFIXES
from causalchapter.store.locations import open_filesystem
from causalchapter_jobs import export, transcript
from support.outputs import EXPORTED_TITLES, START_TIMES, TITLES, UNITS, commit_result


def test_ffmpeg_reads_back_ffmetadata(export_lecture):
    with av.open(export_lecture("ffmetadata").path) as container:
        chapters = [(chapter["start"] / 1000, chapter["metadata"]["title"].strip()) for chapter in container.chapters()]
    assert chapters == list(zip(START_TIMES, EXPORTED_TITLES, strict=True))


def test_ffmpeg_reads_back_webvtt(export_lecture):
    with av.open(export_lecture("webvtt").path) as container:
        packets = [packet for packet in container.demux() if packet.size]
        assert [float(packet.pts * packet.time_base) for packet in packets] == START_TIMES
        assert bytes(packets[0]) == b"&lt;script&gt;a &amp; b&lt;/script&gt; --&gt;"


def test_the_json_formats(export_lecture):
    def read_chapters(format_name):
        return json.loads(export_lecture(format_name).path.read_bytes())["chapters"]

    expected = list(zip(START_TIMES, EXPORTED_TITLES, strict=True))
    assert [(chapter["startTime"], chapter["title"]) for chapter in read_chapters("podcast")] == expected
    assert [chapter["timecode"] for chapter in read_chapters("peertube")] == list(map(int, START_TIMES))
    assert [chapter["title"] for chapter in read_chapters("json")] == TITLES


def test_the_kaltura_format(export_lecture):
    scenes = ElementTree.parse(export_lecture("kaltura").path).getroot()
    assert [scene.findtext("title") for scene in scenes] == EXPORTED_TITLES
    assert scenes[4].get("entryId") == "1_x"
    assert [element.text for element in scenes[4]] == ["01:01:40.000", EXPORTED_TITLES[4], None, "2"]


def test_csv_escapes_a_formula(export_lecture):
    with export_lecture("csv").path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["title"] for row in rows] == [TITLES[0], "'=SUM(1)", *TITLES[2:5], ""]
    assert rows[0]["platform_id"] == "1_x"


def test_youtube_rules_are_applied_and_reported(export_lecture):
    path, changes = export_lecture("youtube", titles=["<A>", "Brief", "C", "D"], starts=[0, 20.9, 29.5, 3700])
    assert path.read_text() == "00:00 ‹A›\n00:29 C\n1:01:40 D\n"
    assert len(changes) == 2

    path, changes = export_lecture("youtube", titles=["語" * 200] * 30, starts=list(range(0, 900, 30)))
    assert 4800 < len(path.read_bytes()) <= 5000
    assert changes == ["titles were cut to fit 5,000 bytes"]

    assert "fewer than 3" in export_lecture("youtube", titles=["A"], starts=[0]).changes[0]


@pytest.mark.parametrize(
    ("starts", "duration_s", "expected"),
    [
        ([0, 4, 40, 80], 120, ["00:00 1", "00:40 2", "01:20 3"]),
        ([0, 20, 24, 31, 60], 65, ["00:00 0", "00:20 2", "00:31 3"]),
        (
            range(0, 600, 2),
            600,
            [f"{start_s // 60:02}:{start_s % 60:02} {start_s // 2}" for start_s in range(0, 600, 10)],
        ),
        ([0, 2], 7, ["00:00 1"]),
    ],
)
def test_short_chapters_add_up_for_youtube_and_take_the_longest_title(export_lecture, starts, duration_s, expected):
    titles = [str(index) for index in range(len(starts))]
    path, _ = export_lecture("youtube", titles=titles, starts=list(starts), duration_s=duration_s)
    assert path.read_text().splitlines() == expected


def test_peertube_rules_are_applied_and_reported(export_lecture):
    path, changes = export_lecture("peertube", titles=["x" * 200, "B", "C"], starts=[0, 5.1, 5.9])
    chapters = json.loads(path.read_text())["chapters"]
    assert [(chapter["timecode"], len(chapter["title"])) for chapter in chapters] == [(0, 100), (5, 1)]
    assert len(changes) == 2


def test_recognized_speech_is_exported_as_captions(export_lecture):
    assert transcript(export_lecture("captions").path) == UNITS


@pytest.mark.parametrize(
    ("text", "max_line_length"),
    [
        ("Well, " + "the moon pulls on the near side of the ocean & " * 5 + "so the tide comes in.", 42),
        ("One word more than the two lines of a caption can hold would stand alone in this last cue.", 42),
        ("x" * 100, 42),
        ("月球的引力使海水上涨。" * 9, 21),
    ],
)
def test_captions_have_at_most_two_lines_and_cover_their_sentence(export_lecture, text, max_line_length):
    with av.open(export_lecture("captions", units=[Unit(10, 30, text)]).path) as container:
        packets = [packet for packet in container.demux() if packet.size]
    cues = [html.unescape(bytes(packet).decode()).splitlines() for packet in packets]
    assert max(map(len, cues)) == 2
    assert max(len(line) for lines in cues for line in lines) <= max_line_length
    assert "".join(line for lines in cues for line in lines).replace(" ", "") == text.replace(" ", "")
    assert [packet.pts for packet in packets] + [30_000] == [10_000] + [item.pts + item.duration for item in packets]
    assert min(packet.duration for packet in packets) > 2000


def test_without_a_ledger_only_exported_captions_are_scanned_as_a_lecture(export_lecture, tmp_path):
    assert {*RENDERERS, *BULK_FORMATS} == TEXT_FORMAT_SUFFIXES.keys()
    for format_name in TEXT_FORMAT_SUFFIXES:
        export_lecture(format_name, media="a.mp4")
    for name in (LEDGER_NAME, BACKUP_NAME):
        (tmp_path / "destination" / name).unlink()
    (lecture,) = (lecture for lecture in scan_archive(tmp_path / "destination").lectures if lecture.subtitles)
    assert [entry.name for entry in lecture.subtitle_entries] == ["c/a.auto.vtt"]


def test_one_course_is_exported_to_s3(bucket, tmp_path):
    for video_id in ("c/a", "d/a"):
        commit_result(tmp_path, video_id)
    assert export(tmp_path, bucket, format="json", course="d").files == {"d/a": "d/a.chapters.json"}
    assert [entry.name for entry in open_filesystem(bucket).list()] == ["d/a.chapters.json"]
