"""The commands of the first guide and of the README, with the default models on the real Ray, and reruns."""

import json
import shutil
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from unittest.mock import Mock

import av
import pytest

from benchmarks.loop import run_chapter_loop
from causalchapter.store.locations import open_filesystem
from causalchapter_jobs import chapter, status
from support.docs import list_commands, run_documented_command
from support.inputs import EXAMPLES_DIRECTORY, make_slide, write_video
from support.processes import run_cli

pytestmark = pytest.mark.slow


class CompletedRun(NamedTuple):
    archive: Path
    output: Path
    stdout: str
    stderr: str
    #: The standard output of each of the guide's commands.
    guide_outputs: list[str]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("checkout")
    archive = shutil.copytree(EXAMPLES_DIRECTORY, directory / "examples/lectures")
    write_video(archive / "mute.mp4", lambda time_s: make_slide(int(time_s // 40)), 80)
    results = [run_documented_command(command, directory) for command in list_commands("docs/chaptering.md")]
    return CompletedRun(archive, directory / "out", *results[1], [stdout for stdout, _ in results])


def test_the_first_guide_plans_prints_serves_and_exports_the_chapters(first_run):
    plan_text, _, status_text, review_text, _ = first_run.guide_outputs
    titles = [entry.title for entry in status(first_run.output, chapters=True).chapters["biology/bread"]]
    assert "biology/bread" in plan_text
    assert all(title in status_text for title in titles)
    assert "earth/tides" in review_text
    with av.open(first_run.output.parent / "ready/biology/bread.mp4") as container:
        assert [entry["metadata"]["title"] for entry in container.chapters()] == titles


def test_the_commands_of_the_readme_work(first_run, tmp_path):
    """Each OUTPUT starts as a copy of the guide's, so no model runs again. test_installed.py covers the install."""
    for name in ("examples/lectures", "lectures"):
        shutil.copytree(first_run.archive, tmp_path / name)
    for name in ("demo-output", "out"):
        shutil.copytree(first_run.output, tmp_path / name)
    commands = [command for command in list_commands("README.md") if command[0] != "uv" and command != ["make", "test"]]
    outputs = {command[1]: run_documented_command(command, tmp_path)[0] for command in commands}
    assert "earth/tides" in outputs["demo"]
    assert "earth/tides" in outputs["review"]
    assert "biology/bread" in outputs["search"]
    assert (tmp_path / "ready/earth/tides.chapters.vtt").read_text().startswith("WEBVTT")


@pytest.fixture
def output_copy(first_run, tmp_path):
    return shutil.copytree(first_run.output, tmp_path / "output")


def test_the_examples_get_consecutive_chapters_with_distinct_titles(first_run):
    result = status(first_run.output, chapters=True)
    assert {
        report.video_id: (report.status, report.transcript_source, report.language) for report in result.reports
    } == {
        "biology/bread": ("done", "speech", "en"),
        "computing/hash-tables": ("done", "captions", "en"),
        "earth/tides": ("done", "captions", "en"),
        "mute": ("no_speech", None, None),
    }
    for report in result.reports:
        chapters = result.chapters[report.video_id]
        assert len(chapters) > 1
        assert (chapters[0].start_s, chapters[-1].end_s) == (0, report.duration_s)
        assert all(previous.start_s < previous.end_s == current.start_s for previous, current in pairwise(chapters))
        expected_title_count = len(chapters) if report.status == "done" else 0
        assert len({chapter.title for chapter in chapters} - {None}) == expected_title_count
    assert "tid" in " ".join(chapter.title for chapter in result.chapters["earth/tides"]).lower()
    assert result.reports[0].frames_embedded == 3
    assert "3 done, 0 failed, 1 no speech" in first_run.stdout
    assert all(" of 4 lectures" in line for line in first_run.stderr.splitlines())  # Ray's messages go to the log.
    assert not list(first_run.output.glob("_cache/*/chunks*"))
    assert (result.last_run.outcome, result.last_run.counts.done) == ("succeeded", 3)
    assert {report.run_id for report in result.reports} == {result.last_run.run_id}
    assert f"Log: out/_history/{result.last_run.run_id}.log" in first_run.stdout


@pytest.mark.parametrize("settings", [{}, {"titles": False}, {"engine": "vllm", "batch_videos": 9}])
def test_a_rerun_does_nothing_and_starts_no_ray(first_run, output_copy, settings):
    rerun = chapter(first_run.archive, output_copy, **settings)
    assert (rerun.reports, rerun.plan.up_to_date, rerun.log_directory) == ([], 4, None)


def test_only_the_results_that_depend_on_a_changed_setting_are_stale(first_run):
    settings = {"speech_model": "another"}
    plan = chapter(first_run.archive, first_run.output, **settings, dry_run=True, limit=1).plan
    assert [task.report.video_id for task in plan.to_do] == ["biology/bread"]
    assert len(plan.postponed) == 1


def test_a_new_granularity_reuses_the_cached_frames_and_speech(first_run, output_copy):
    filesystem = open_filesystem(output_copy)
    cached_entries = set(filesystem.list("_cache"))
    run_chapter_loop(first_run.archive, output_copy, titles=False, chapters_per_hour=1, recompute=True)
    assert [(report.chapter_count, report.frames_embedded) for report in status(output_copy).reports] == [(1, 0)] * 4
    assert all("/segments-" in entry.name for entry in set(filesystem.list("_cache")) - cached_entries)


def test_a_new_llm_reuses_the_cached_boundaries(first_run, output_copy, tiny_llms, monkeypatch):
    segmenter_call = Mock(side_effect=AssertionError("the boundaries were recomputed"))
    monkeypatch.setattr("causalchapter.segmenter.segmenter.Segmenter.__call__", segmenter_call)
    run_chapter_loop(first_run.archive, output_copy, llm=tiny_llms["llama"], title_tokens=4)
    segmenter_call.assert_not_called()
    titled_reports = status(output_copy).reports[:3]
    assert [report.parsed_settings["title_tokens"] for report in titled_reports] == [4] * 3
    assert all(report.seconds.title > 0 for report in titled_reports)


def test_status_and_evaluate_print_json(first_run):
    stdout, _ = run_cli("status", first_run.output, "--json")
    assert json.loads(stdout)["counts"] == {"done": 3, "no_speech": 1}

    stdout, _ = run_cli("evaluate", first_run.output, EXAMPLES_DIRECTORY, "--json")
    scores = json.loads(stdout)
    lower_bound, upper_bound = scores["intervals"]["f1_at_30"]
    assert lower_bound <= scores["f1_at_30"] <= upper_bound
    assert scores["f1_at_30"] > 50
    assert scores["videos"] == 3
    assert scores["baselines"]["one_chapter"]["f1_at_30"] == 0
    assert scores["cider_by_time"] > 0
    assert "earth/tides" in (first_run.output / "_evaluation/chapters.svg").read_text()
