import json
import random
import shutil
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from causalchapter.errors import InputError
from causalchapter.ingest.archive.archive import list_files
from causalchapter.ingest.archive.manifest_writer import write_manifest
from causalchapter.ingest.archive.scanning import scan_archive
from causalchapter.ingest.labels.reader import read_labels
from causalchapter.store.locations import open_filesystem
from causalchapter_jobs import chapter, transcript
from support.inputs import BREAD_VIDEO, EXAMPLES_DIRECTORY, TIDES_SUBTITLES

MANIFEST = (
    "id,media,captions,course,language,platform_id,chapters\n"
    'été-1,v/a.mp4,,Géologie et marées,fr,007,"0:00 Début\n1:05 Les marées d\'été à côté"\n'
    "2,,v/b.vtt,,,,\n"
)
MANIFEST_VARIANTS = {
    "semicolons, Windows": MANIFEST.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
    "a byte order mark": MANIFEST.encode("utf-8-sig"),
    "UTF-16": MANIFEST.encode("utf-16"),
    "a title and empty rows": ("Lectures 2026,,\n\n" + MANIFEST + ",,,,,,\n\n").encode(),
    "Excel's separator line": ("sep=,\n" + MANIFEST).encode(),
    "header and language aliases": MANIFEST.replace("id,media,", "Video ID, Media ,", 1)
    .replace(",fr,", ",French,")
    .encode(),
    "backslashes": MANIFEST.replace("v/", ".\\v\\").encode(),
}


@pytest.fixture
def scan_manifest(tmp_path):
    for name in ("v/a.mp4", "v/b.vtt"):
        open_filesystem(tmp_path).write(name, b"")

    def scan_manifest(data, name="list.csv"):
        (tmp_path / name).write_bytes(data)
        return scan_archive(tmp_path / name).lectures

    return scan_manifest


def read_marker_starts(directory, lecture):
    return [marker.start_s for marker in read_labels(open_filesystem(directory), lecture).markers]


def test_a_csv_manifest_provides_ids_files_and_chapters(scan_manifest, tmp_path):
    subtitle_lecture, recorded_lecture = scan_manifest(MANIFEST.encode())
    assert subtitle_lecture.video_id == "2"
    assert subtitle_lecture.subtitles[0].entry.name == "v/b.vtt"
    assert recorded_lecture.media.name == "v/a.mp4"
    assert recorded_lecture.language == "fr"
    assert recorded_lecture.platform_id == "007"
    assert read_marker_starts(tmp_path, recorded_lecture) == [0, 65]


@pytest.mark.parametrize("variant", MANIFEST_VARIANTS)
def test_encoding_and_layout_variants_parse_to_the_same_lectures(scan_manifest, variant):
    assert scan_manifest(MANIFEST_VARIANTS[variant]) == scan_manifest(MANIFEST.encode())


def test_json_lines_and_parquet_parse_to_the_same_lecture(scan_manifest, tmp_path):
    row = {"id": 1, "captions": ["v/b.vtt"], "chapters": [{"start_s": 0, "title": "A"}, {"start_s": 3700.5}]}
    (lecture,) = scan_manifest(json.dumps(row).encode() + b"\n\n", "list.jsonl")
    assert read_marker_starts(tmp_path, lecture) == [0, 3700.5]
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "list.parquet")
    assert scan_archive(tmp_path / "list.parquet").lectures == [lecture]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,media\n1,v/a.mp4\n1,v/a.mp4", "several rows have the id 1"),
        ("id,media\n1,", "line 2: names neither media nor captions"),
        ("media,langauge\nv/a.mp4,de", "unknown column langauge; did you mean language"),
        ("media,language\nv/a.mp4,klingon", "line 2: language 'klingon'"),
        ("id,media\n1,v/a, b.mp4", "line 2: more cells than the header has"),
        ("media,slides_offset_s\nv/a.mp4,soon", "line 2: slides_offset_s 'soon'"),
    ],
)
def test_an_error_names_its_location(scan_manifest, text, message):
    with pytest.raises(InputError, match=message):
        scan_manifest(text.encode())


@pytest.mark.parametrize(
    ("column", "cell", "expected"),
    [
        ("chapters_per_hour", "6,5", 6.5),
        ("chapters_per_hour", "3.333", 3.333),
        ("min_length", "1200", 1200),
        ("min_length", "45,5", 45.5),
        ("min_length", "1:30", 90),
    ],
)
def test_granularity_cells_are_parsed_as_numbers(scan_manifest, column, cell, expected):
    (lecture,) = scan_manifest(f'media,{column}\nv/a.mp4,"{cell}"'.encode())
    assert lecture.granularity == {column: expected}


@pytest.mark.parametrize("cell", ["1,200", "1.200"])
def test_a_min_length_with_an_ambiguous_separator_is_rejected(scan_manifest, cell):
    with pytest.raises(InputError, match=f"line 2: min_length '{cell}': the separator may mark thousands or decimals"):
        scan_manifest(f'media,min_length\nv/a.mp4,"{cell}"'.encode())


def test_a_json_number_with_three_decimals_is_a_valid_min_length(scan_manifest):
    (lecture,) = scan_manifest(b'{"media": "v/a.mp4", "min_length": 45.125}', "list.jsonl")
    assert lecture.granularity == {"min_length": 45.125}


@pytest.mark.parametrize(("column", "cell"), [("chapters_per_hour", "1:30"), ("min_length", "-0:30")])
def test_a_timestamp_as_a_rate_or_a_negative_length_is_rejected(scan_manifest, column, cell):
    with pytest.raises(InputError, match=f"line 2: {column} '{cell}': expected a positive number"):
        scan_manifest(f"media,{column}\nv/a.mp4,{cell}".encode())


def test_a_missing_file_or_an_http_url_fails_only_its_lecture(scan_manifest):
    missing_lecture, http_lecture, valid_lecture = scan_manifest(
        b"id,media\na,v/missing.mp4\nb,http://127.0.0.1:9/a.mp4\nc,v/a.mp4"
    )
    assert "no such file" in missing_lecture.error
    assert "no such file" in http_lecture.error
    assert valid_lecture.error is None


def test_a_local_manifest_can_reference_s3_objects(bucket, tmp_path):
    open_filesystem(bucket).write("x/t.vtt", TIDES_SUBTITLES.read_bytes())
    (tmp_path / "list.csv").write_text(f"captions\n{bucket}/x/t.vtt")
    assert transcript(tmp_path / "list.csv") == transcript(TIDES_SUBTITLES)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_a_dry_run_reports_every_file_and_writes_an_equivalent_manifest(tmp_path, suffix):
    archive = tmp_path / "in"
    output_directory = tmp_path / "out"
    manifest_path = tmp_path / f"list{suffix}"
    shutil.copytree(EXAMPLES_DIRECTORY, archive)
    shutil.copy(TIDES_SUBTITLES, archive / "=SUM(1).vtt")
    (archive / "settings.json").write_text("{}")

    archive_run = chapter(archive, output_directory, dry_run=True, write_manifest=manifest_path)
    report = archive_run.dry_run_report
    assert set(report.file_usage) == {entry.name for entry in open_filesystem(archive).list()}
    assert report.file_usage["settings.json"] == "skipped: JSON, but no transcript"
    assert report.speech_hours * 3600 == pytest.approx(116, abs=10)
    assert BREAD_VIDEO.stat().st_size < report.bytes_to_fetch < BREAD_VIDEO.stat().st_size + 30_000
    assert not output_directory.exists()

    manifest_run = chapter(manifest_path, output_directory, dry_run=True)
    for task, expected_task in zip(manifest_run.plan.to_do, archive_run.plan.to_do, strict=True):
        assert task.report.fingerprint == expected_task.report.fingerprint
        assert task.report.video_id == expected_task.report.video_id
    if suffix == ".csv":
        assert "\n'=SUM(1)," in manifest_path.read_text()


@pytest.mark.parametrize("cell", ["1,200", "-1,234", "1.200", "12.500"])
def test_an_offset_with_an_ambiguous_separator_is_rejected(scan_manifest, cell):
    with pytest.raises(InputError, match=f"line 2: slides_offset_s '{cell}': the separator may mark thousands"):
        scan_manifest(f'media,slides_offset_s\nv/a.mp4,"{cell}"'.encode())


@pytest.mark.parametrize("name", ["list.csv", "list.jsonl", "list.parquet"])
@pytest.mark.parametrize("data", [b"", b"\r\n", b"title,room\nRivers,4\n"])
def test_a_table_that_is_neither_a_manifest_nor_captions_is_rejected(scan_manifest, name, data):
    with pytest.raises(InputError, match=f"^{name}: "):
        scan_manifest(data, name)


@pytest.mark.parametrize(("column", "name"), [("slides", "deck.PDF"), ("slides", "deck.pptx"), ("sound", "cover.png")])
def test_a_document_in_place_of_a_recording_fails_its_lecture(scan_manifest, tmp_path, column, name):
    (tmp_path / name).touch()
    (lecture,) = scan_manifest(f"media,{column}\nv/a.mp4,{name}".encode())
    assert lecture.error == f"{name}: the column {column} takes a recording, not a document or an image"


@pytest.mark.parametrize("storage", ["local", "s3"])
def test_a_manifest_can_name_hidden_files(storage, tmp_path, request):
    files = open_filesystem(tmp_path if storage == "local" else request.getfixturevalue("bucket"))
    for name in (".NET basics.vtt", ".cache/a.vtt"):
        files.write(name, b"")
    files.write("list.csv", b"captions\n.NET basics.vtt\n.cache/a.vtt")
    lectures = scan_archive(f"{files.uri}/list.csv").lectures
    assert [(lecture.video_id, lecture.error) for lecture in lectures] == [(".NET basics", None), (".cache/a", None)]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_a_written_manifest_round_trips_any_names_and_numbers(tmp_path, suffix):
    rng = random.Random(0)
    characters = ["\\", "\n", "\r", "\t", "\u2028", "e\u0301", "é", '"', ",", ";", " ", "=", "[", "1:30", "x/y"]
    files = open_filesystem(tmp_path / "in")
    for index in range(40):
        stem = f"{index:02}{''.join(rng.choices(characters, k=3))}z"
        for ending in (".mp4", ".en.vtt", ".de.vtt", ".chapters.txt"):
            files.write(stem + ending, b"")
    numbers = {"slides_offset_s": 62.125, "granularity": {"min_length": 45.125}}
    lectures = [replace(lecture, **numbers) for lecture in scan_archive(files.uri).lectures]
    write_manifest(f"{tmp_path}/list{suffix}", files, lectures)

    for lecture, expected in zip(scan_archive(tmp_path / f"list{suffix}").lectures, lectures, strict=True):
        names = [entry.name.removeprefix(f"{files.uri}/") for entry in list_files(lecture)]
        assert names == [entry.name for entry in list_files(expected)]
        assert lecture.error is None
        assert (lecture.slides_offset_s, lecture.granularity) == tuple(numbers.values())


@pytest.mark.parametrize("name", ["a\\b.vtt", "a\nb.vtt", "e\u0301te\u0301.vtt"])
def test_a_cell_is_a_literal_name_if_only_that_file_exists(scan_manifest, tmp_path, name):
    (tmp_path / name).touch()
    (lecture,) = scan_manifest(f'captions\n"{name}"'.encode())
    assert [entry.name for entry in lecture.subtitle_entries] == [name]
