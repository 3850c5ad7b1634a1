"""The main job with vLLM as its engine, on the real Ray."""

import json
import shutil

import pytest

from benchmarks.loop import run_chapter_loop
from causalchapter_jobs import status
from support import cpu_vllm
from support.inputs import TIDES_SUBTITLES
from support.processes import find_descendants, kill_process_tree, start_cli, wait_for_exit, wait_until

pytestmark = pytest.mark.slow


def get_supports(chapter):
    return {link.chapter: link.support for link in chapter.builds_on}


def test_the_job_on_vllm_survives_a_killed_engine_and_agrees_with_transformers(tiny_llms, tmp_path):
    archive = tmp_path / "archive"
    output = tmp_path / "vllm"
    archive.mkdir()
    for index in range(5):
        shutil.copy(TIDES_SUBTITLES, archive / f"{index}.vtt")

    def count_results():
        return len(list(output.glob("chapters/*.parquet")))

    flags = ["--engine", "vllm", "--llm", tiny_llms["qwen2"], "--dtype", "float32", "--title-tokens", 6]
    flags += ["--engine-args", json.dumps(cpu_vllm.ENGINE_ARGS), "--chapters-per-hour", 60, "--limit", 4]
    job = start_cli("chapter", archive, output, *flags, env=cpu_vllm.ENVIRONMENT)
    wait_until(lambda: count_results() or job.poll() is not None, timeout_s=400)
    (title_actor,) = find_descendants(job.pid, r"\(LocalTitleStage\)")
    kill_process_tree(title_actor.pid)
    assert count_results() < 4
    stdout, _ = wait_for_exit(job)
    assert "1 lecture left by --limit; at this rate" in stdout
    result = status(output, chapters=True)
    assert [report.llm_batch_videos for report in result.reports] == [2] * 4
    assert all(0 < report.llm_tokens_computed <= report.llm_tokens_requested / 3 for report in result.reports)
    assert len({tuple(chapter.title for chapter in chapters) for chapters in result.chapters.values()}) == 1

    settings = {"llm": tiny_llms["qwen2"], "dtype": "float32", "title_tokens": 6, "chapters_per_hour": 60}
    run_chapter_loop(archive / "0.vtt", tmp_path / "transformers", **settings)
    expected_chapters = status(tmp_path / "transformers", chapters=True).chapters["0"]
    for index, (actual, expected) in enumerate(zip(result.chapters["0"], expected_chapters, strict=True)):
        assert (actual.draft_title, actual.title) == (expected.draft_title, expected.title)
        supports = get_supports(actual)
        assert len(supports) == index
        assert supports == pytest.approx(get_supports(expected), abs=1e-4)
        assert all(support > 0.01 for support in supports.values())
