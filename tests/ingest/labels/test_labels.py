import json
from fractions import Fraction

import av
import pytest

from causalchapter.errors import InputError
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.ingest.labels.reader import read_all_labels
from causalchapter.ingest.subtitle_loading import load_tracks
from support.inputs import build_webvtt, make_slide

EXPECTED_CHAPTERS = [(0, "Sets & maps"), (95, None), (3725, "f(x) = 1; so")]
LABEL_SAMPLES = {
    "chapters.txt": "My chapters\n\n0:00:00 Sets & maps\n01:35 <Untitled Chapter 2>\n1:02:05 - f(x) = 1; so\n",
    "description": "We meet at 10:30 daily.\n9:00 is too early\nSee below.\nReally.\n"
    "(0:00) Sets & maps\n\n- 1:35\nPart two\nf(x) = 1; so - 1:02:05\nThanks!",
    "info.json": json.dumps(
        {"chapters": [{"start_time": start_s, "title": title} for start_s, title in EXPECTED_CHAPTERS]}
    ),
    "chapters.vtt": build_webvtt(
        [(0, 95, "Sets &amp; maps"), (95, 99, "&lt;Untitled Chapter 2&gt;"), (3725, 3800, "f(x) = 1;\nso")]
    ),
    "ffmetadata": ";FFMETADATA1\ntitle=Whole\n[CHAPTER]\nTIMEBASE=1/1000\nSTART=1\ntitle=Sets &\\\nmaps\n"
    "[CHAPTER]\nSTART=95000000000\n[CHAPTER]\nTIMEBASE=1/1\nSTART=3725\ntitle=f(x) \\= 1\\; so\n[STREAM]\ntitle=No",
}


def read_chapters(source, duration_s=4000):
    archive = scan_archive(source)
    labels_by_id = read_all_labels(archive.filesystem, archive.lectures, skip_unlabelled=False)
    return {
        video_id: [(chapter.start_s, chapter.title) for chapter in labels.to_chapters(duration_s)]
        for video_id, labels in labels_by_id.items()
    }


@pytest.mark.parametrize("suffix", LABEL_SAMPLES)
@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_every_format_parses_to_the_same_chapters(tmp_path, suffix, encoding, line_end):
    (tmp_path / f"a.{suffix}").write_text(LABEL_SAMPLES[suffix], encoding, newline=line_end)
    assert read_chapters(tmp_path) == {"a": EXPECTED_CHAPTERS}


def test_embedded_chapters_are_read_as_labels(tmp_path):
    embedded_chapters = [
        {"id": 1, "start": 0, "end": 5, "time_base": Fraction(1), "metadata": {"title": "T0"}},
        {"id": 2, "start": 5, "end": 10, "time_base": Fraction(1), "metadata": {"title": "T1"}},
    ]
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("libx264", 1, width=320, height=180)
        container.set_chapters(embedded_chapters)
        for _ in range(10):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(make_slide(0), "rgb24")))
        container.mux(stream.encode())
    assert read_chapters(tmp_path) == {"a": [(0, "T0"), (5, "T1")]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0:00 A\n5:00 B\n\n4:00 C", "line 4: 0:04:00 is out of order"),
        ("0:00 A\n2:00:00 B", "line 2: 2:00:00 is past the end, 1:06:40"),
        ("0:00 A\nB has no time", "line 2: expected 'H:MM:SS Title'"),
        ("0:00 A\n1:75 B", "line 2: expected"),
        ("", "line 1: no chapters"),
        (None, "missing"),
    ],
)
def test_error_includes_filename_and_line_number(tmp_path, text, message):
    (tmp_path / "a.vtt").touch()
    if text is not None:
        (tmp_path / "a.chapters.txt").write_text(text)
    with pytest.raises(InputError, match=f"a.chapters.txt: {message}"):
        read_chapters(tmp_path)


def read_track(source):
    archive = scan_archive(source)
    (track,), _ = load_tracks(archive.filesystem, *archive.lectures, None)
    return track


def test_avlecture_jsonl_provides_labels_and_transcript(tmp_path):
    row = {
        "example_id": "c@@l",
        "text": ["If a <b> c.", "", "Done."],
        "stet": [[0, 12], [12, 24], [24, 36.2]],
    }
    (tmp_path / "dev.jsonl").write_text(json.dumps({**row, "topic_end_seconds": [20, 37]}))
    titles = [{"index": 1, "subheading": "One"}, {"index": 2, "subheading": "Two"}]
    (tmp_path / "dev_subheading_abstract.jsonl").write_text(json.dumps({**row, "subheading_abstract": titles}))
    assert read_chapters(tmp_path / "dev.jsonl") == {"c/l": [(0, "One"), (20, "Two")]}
    track = read_track(tmp_path / "dev.jsonl")
    assert [unit.text for unit in track.units] == ["If a <b> c.", "Done."]
    assert track.end_s == 37


def test_raw_avlectures_provides_labels_and_transcript(tmp_path):
    (tmp_path / "segments_ts.txt").write_text("a@@0@@30@@L1\nb@@30@@60@@L1\n")
    (tmp_path / "subtitles").mkdir()
    (tmp_path / "subtitles/L1.srt").write_text("1\n00:00:00,000 --> 00:01:00,000\nHello.\n")
    assert read_chapters(tmp_path / "segments_ts.txt") == {"L1": [(0, None), (30, None)]}
    track = read_track(tmp_path / "segments_ts.txt")
    assert [unit.text for unit in track.units] == ["Hello."]
    assert track.end_s == 60


@pytest.mark.parametrize(
    "row",
    [
        {"chapters": {"5": "One", "01:10": "Two"}},
        {"timestamps": [[5, 70], [70, 99]], "sentences": ["One", "Two"]},
    ],
)
def test_vidchapters_provides_labels_and_transcript(tmp_path, row):
    (tmp_path / "chapters.json").write_text(json.dumps({"v": {**row, "duration": 99}}))
    (tmp_path / "asrs.json").write_text(json.dumps({"v": {"text": ["Hello."], "start": [1], "end": [2]}}))
    assert read_chapters(tmp_path / "chapters.json") == {"v": [(5, "One"), (70, "Two")]}
    track = read_track(tmp_path / "chapters.json")
    assert [unit.text for unit in track.units] == ["Hello."]
    assert track.end_s == 99


def test_pickle_file_is_rejected(tmp_path):
    with pytest.raises(InputError, match="runs code"):
        scan_archive(tmp_path / "chapters.pkl")
