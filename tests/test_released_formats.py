"""Version 1 of OUTPUT, edits and model directories, as commit 9aa2db6 wrote them from `examples/lectures`.

The fixtures are never regenerated. Each later release must read all of their values.
"""

import json
import os
import shutil
from dataclasses import asdict, replace

import duckdb
import pyarrow.dataset
import pyarrow.parquet
import pytest
import safetensors.torch
import torch

from benchmarks.loop import run_chapter_loop
from causalchapter.errors import InputError
from causalchapter.llm.config import GeneratorConfig, open_generator
from causalchapter.llm.loading import load_soft_tokens
from causalchapter.llm.soft_tokens import SoftTokens
from causalchapter.segmenter.config import open_segmenter
from causalchapter.segmenter.segmenter import Segmenter
from causalchapter.segmenter.text_encoder import TextEncoder
from causalchapter.settings import SegmentationConfig
from causalchapter.store.locations import open_filesystem
from causalchapter.store.output import OutputStore
from causalchapter_jobs import chapter, export, status
from support.inputs import EXAMPLES_DIRECTORY, ROOT
from support.workspace import make_sentences, make_subtitles

FIXTURES = ROOT / "tests/fixtures/version_1"
MODEL = str(FIXTURES / "model")
#: The modification time that the input files had. Git does not store it.
INPUT_MTIME_S = 1_790_000_000


@pytest.fixture
def archive(tmp_path):
    directory = shutil.copytree(EXAMPLES_DIRECTORY, tmp_path / "lectures")
    for path in directory.rglob("*"):
        os.utime(path, (INPUT_MTIME_S, INPUT_MTIME_S))
    return directory


@pytest.fixture
def output(tmp_path):
    return shutil.copytree(FIXTURES / "output", tmp_path / "output")


def read_stored_rows(dataset):
    return pyarrow.dataset.dataset(FIXTURES / "output" / dataset).to_table().to_pylist()


def assert_contains(actual, expected):
    """Later releases may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


def test_every_stored_column_is_read(output):
    store = OutputStore(open_filesystem(output))
    reports = {report.video_id: report for report in status(output).reports}
    assert len(reports) == 3
    for row in read_stored_rows("videos"):
        assert_contains(asdict(reports[row["video_id"]]), row)
        assert_contains(asdict(store.read_result(row["video_id"]).report), row)
    for row in read_stored_rows("chapters"):
        assert_contains(asdict(store.read_result(row.pop("video_id")).predicted_chapters[row.pop("chapter")]), row)
    for row in read_stored_rows("transcripts"):
        assert_contains(asdict(store.read_transcript(row.pop("video_id"))[row.pop("sentence")]), row)


def test_every_stored_edit_is_read_and_applied(output):
    edits = {result.report.video_id: result.edit for result in OutputStore(open_filesystem(output)).read_results()}
    assert [edit.state for edit in edits.values()] == ["edited", "approved", "new"]
    for directory in (FIXTURES / "output/edits").iterdir():
        stored = json.loads(max(directory.iterdir()).read_bytes())
        assert_contains(asdict(edits[stored["video_id"]]), stored)
    assert_contains(status(output, chapters=True).as_dict(), json.loads((FIXTURES / "status.json").read_bytes()))


def test_a_rerun_finds_no_work(archive, output):
    run = chapter(archive, output)
    assert (run.reports, run.plan.up_to_date, run.log_directory) == ([], 3, None)


def test_after_one_run_the_archive_can_be_copied_and_renamed(archive, output, tmp_path):
    expected = status(output, chapters=True).chapters
    chapter(archive, output)
    copy = shutil.copytree(archive, tmp_path / "copy", copy_function=shutil.copy)
    (copy / "biology/bread.mp4").rename(copy / "baking.mp4")
    expected["baking"] = expected.pop("biology/bread")
    run = chapter(copy, output)
    assert (run.reports, run.log_directory) == ([], None)
    assert status(output, chapters=True).chapters == expected
    assert list(export(output, tmp_path / "exported", approved=True).files) == ["computing/hash-tables"]
    assert duckdb.sql(f"select distinct source from '{output}/videos/*.parquet'").fetchall() == [(str(copy),)]


def test_files_that_were_renamed_before_the_first_run_keep_their_edits(archive, output):
    expected = status(output, chapters=True).chapters["computing/hash-tables"]
    (archive / "computing/hash-tables.srt").rename(archive / "renamed.srt")
    assert chapter(archive, output).reports == []
    assert status(output, chapters=True).chapters["renamed"] == expected


def test_rows_of_another_input_get_the_new_columns(archive, output):
    chapter(archive / "earth", output)
    assert len({pyarrow.parquet.read_schema(path).to_string() for path in output.glob("videos/*")}) == 1


def test_the_settings_of_the_results_apply_to_new_lectures(archive, output):
    store = OutputStore(open_filesystem(output))
    for result in store.read_results():
        settings = json.dumps(result.report.parsed_settings | {"llm": "large/model", "generator": None})
        store.write_result(replace(result.report, settings=settings), result.predicted_chapters, None)
    assert chapter(archive, output).reports == []
    (archive / "new.vtt").write_text(make_subtitles(make_sentences(0)))
    (task,) = chapter(archive, output, dry_run=True).plan.to_do
    assert task.report.parsed_settings["llm"] == "large/model"


def test_a_new_granularity_uses_the_stored_speech_and_frames(archive, output, monkeypatch):
    monkeypatch.setattr("av.open", lambda *args, **kwargs: pytest.fail("the recording was opened"))
    run_chapter_loop(archive, output, titles=False, chapters_per_hour=1, recompute=True, slide_text=False)
    reports = status(output).reports
    assert [(report.status, report.chapter_count) for report in reports] == [("done", 1)] * 3
    assert reports[0].transcript_source == "speech"


def test_an_export_replaces_the_files_of_a_released_export(output, tmp_path):
    destination = shutil.copytree(FIXTURES / "exported", tmp_path / "exported")
    assert export(output, destination).failed == {}
    for path in (FIXTURES / "exported").rglob("*.vtt"):
        assert (destination / path.relative_to(FIXTURES / "exported")).read_bytes() == path.read_bytes()


def test_model_identities_are_stable():
    assert (open_segmenter(MODEL).identity, open_generator(MODEL).identity) == ("def1033cc254caec", "452146df525e647a")


def test_every_stored_tensor_is_loaded():
    loaded = {
        "segmenter.safetensors": {
            **TextEncoder.load(MODEL).state_dict(prefix="encoder."),
            **Segmenter.load(MODEL, SegmentationConfig()).head.state_dict(prefix="head."),
        },
        "soft_tokens.safetensors": load_soft_tokens(open_generator(MODEL)).state_dict(),
    }
    for filename, tensors in loaded.items():
        for name, stored in safetensors.torch.load_file(f"{MODEL}/{filename}").items():
            assert torch.equal(tensors[name].cpu(), stored.to(tensors[name].dtype)), name


def test_ctrm_keeps_its_tensor_names():
    config = GeneratorConfig(llm="", transcript_tokens=0, visual_tokens=4, visual_encoder="ctrm")
    shapes = {name: list(tensor.shape) for name, tensor in SoftTokens(config, 64).state_dict().items()}
    assert shapes == json.loads((FIXTURES / "ctrm_tensors.json").read_bytes())


def test_the_stored_model_chapters_a_lecture_and_keeps_its_licence(archive, tmp_path):
    run_chapter_loop(archive / "earth", tmp_path / "new", model=MODEL, title_tokens=4, chapters_per_hour=1)
    (chapters,) = status(tmp_path / "new", chapters=True).chapters.values()
    assert chapters[0].title
    with pytest.raises(InputError, match=r"licence is CC-BY-NC-4\.0"):
        chapter(archive, tmp_path / "commercial", model=MODEL, commercial=True, dry_run=True)
