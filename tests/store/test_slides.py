"""The `slides/` dataset follows its lecture, and adding it changes no chapter."""

import shutil
from dataclasses import replace

import pytest

from causalchapter.ingest.slides import line_reader
from causalchapter.records.report import NO_SPEECH, Report
from causalchapter.records.run import TokenCounts
from causalchapter.records.slide import Slide
from causalchapter.records.stages import Row
from causalchapter.store.hashing import hash_values
from causalchapter_actors.title import TitleStage
from causalchapter_jobs.commands import chapter
from support.slides import render_slide, write_images
from support.workspace import list_processed_ids

SLIDES = [Slide(0, 10, "Spring tides", "Spring tides"), Slide(10, 20, "Neap tides", "Neap tides")]


@pytest.fixture
def archive(workspace):
    workspace.write_lecture("notes", seed=1)
    write_images(workspace.archive / "a.mp4", [render_slide(slide.heading) for slide in SLIDES for _ in range(2)])
    return workspace


def get_slides_path(workspace, video_id):
    return workspace.output / "slides" / f"{hash_values(video_id)}.parquet"


def read_result_files(workspace):
    paths = [path for name in ("chapters", "transcripts", "videos") for path in (workspace.output / name).iterdir()]
    return {path: path.read_bytes() for path in paths}


def test_slides_follow_their_lecture(archive, monkeypatch):
    archive.run_untitled()
    assert archive.store.read_slides("a") == SLIDES
    monkeypatch.delattr(line_reader, "detect_lines")  # All that follows uses the cache.

    (archive.archive / "a.mp4").rename(archive.archive / "b.mp4")
    shutil.copy(archive.archive / "b.mp4", archive.archive / "c.mp4")
    assert list_processed_ids(archive.run_untitled()) == []
    assert [archive.store.read_slides(name) for name in "abc"] == [[], SLIDES, SLIDES]
    assert (
        archive.store.read_table("slides", hash_values("c"), lambda table: table["video_id"].to_pylist()) == ["c"] * 2
    )

    get_slides_path(archive, "b").write_bytes(b"damaged")
    get_slides_path(archive, "c").unlink()
    assert list_processed_ids(archive.run_untitled()) == ["b", "c"]
    assert [archive.store.read_slides(name) for name in "bc"] == [SLIDES, SLIDES]

    (archive.archive / "b.mp4").write_bytes(b"no recording")
    (archive.archive / "c.mp4").unlink()
    assert [report.video_id for report in archive.run_untitled(prune=True).failed] == ["b"]
    assert list((archive.output / "slides").iterdir()) == [get_slides_path(archive, "b")]
    assert archive.store.read_slides("b") == SLIDES


def test_slides_are_added_to_a_finished_output_on_request(archive):
    archive.run_untitled(slide_text=False)
    result_files = read_result_files(archive)
    assert list_processed_ids(archive.run_untitled()) == []
    assert not get_slides_path(archive, "a").exists()

    run = archive.run_untitled(slide_text=True)
    assert [(report.video_id, report.status) for report in run.reports] == [("a", "no_speech")]
    assert archive.store.read_slides("a") == SLIDES
    assert read_result_files(archive) == result_files
    assert list_processed_ids(archive.run_untitled()) == []

    archive.run_untitled(slide_text=False, recompute=True)
    assert not get_slides_path(archive, "a").exists()


def test_adding_slides_requires_no_model_and_counts_no_tokens(archive, monkeypatch):
    archive.run_untitled(slide_text=False)
    result = archive.store.read_result("a")
    stored_report = replace(
        result.report, llm_tokens_requested=4, llm_tokens_computed=3, llm_tokens_sent=2, llm_tokens_received=1
    )
    archive.store.write_result(stored_report, result.predicted_chapters, None)
    monkeypatch.setattr(chapter, "require_models", lambda names: pytest.fail(f"the run required {names}"))

    run = archive.run_untitled(slide_text=True)
    assert run.record.changed_ids == ["a"]
    assert run.record.tokens == TokenCounts()
    assert archive.read_reports()["a"] == stored_report


def test_title_stage_skips_a_finished_lecture_without_speech():
    """The read stage returns such a row after it has added the slides."""
    row = Row(task=None, report=Report("a", NO_SPEECH), data=None)
    assert TitleStage()([row]) == [row]
