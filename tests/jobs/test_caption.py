"""Training a captioner and using it, on the real Ray, decoder and CLIP."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from benchmarks.events import write_clips
from benchmarks.loop import run_caption_loop, run_chapter_loop
from causalchapter.errors import InputError
from causalchapter_jobs import caption, chapter, evaluate, status, train
from support import cpu_vllm
from support.inputs import ROOT, TIDES_SUBTITLES, make_slide, write_audio, write_video
from support.processes import run_cli


class TrainedCaptioner(NamedTuple):
    manifest: Path
    model_directory: Path
    stdout: str


@pytest.fixture(scope="module")
def captioner(tmp_path_factory, tiny_llms):
    """A tiny LLM cannot generalise, so the val clips are copies of the training clips."""
    root = tmp_path_factory.mktemp("captions")
    manifest = write_clips(root / "clips", {"train": (2, 1)}, event_count=3)
    header, *train_rows = manifest.read_text().splitlines()
    for index in range(len(train_rows)):
        shutil.copy(root / f"clips/{index}.mp4", root / f"clips/copy{index}.mp4")
    val_rows = [f"copy{row.removesuffix('train')}val" for row in train_rows]
    manifest.write_text("\n".join([header, *train_rows, *val_rows]))
    flags = ["--part", "captioner", "--llm", tiny_llms["llama"], "--dtype", "float32", "--workers", 2, "--epochs", 130]
    flags += ["--batch-lectures", 4, "--adapter-learning-rate", 4e-3, "--pretraining", 0.8, "--alignment", 0.1]
    stdout, _ = run_cli("train", manifest, root / "model", *flags)
    return TrainedCaptioner(manifest, root / "model", stdout)


@pytest.mark.slow
def test_two_workers_train_a_captioner_and_score_it(captioner):
    assert "Trained on 4 clips" in captioner.stdout
    assert "4 held-out clips" in captioner.stdout
    assert re.search(r"^new .* 100.0 \(100.0 to 100.0\)$", captioner.stdout, re.MULTILINE), captioner.stdout


@pytest.mark.slow
def test_each_clip_gets_a_caption_or_a_failed_row_and_a_rerun_recomputes_nothing(captioner, tmp_path):
    clip_directory = shutil.copytree(captioner.manifest.parent, tmp_path / "clips")
    output = tmp_path / "output"
    write_video(clip_directory / "one frame.mp4", lambda time_s: make_slide(0), 1, fps=1)
    write_audio(clip_directory / "sound.wav", (0, make_slide(0).reshape(1, -1) / 999))
    (clip_directory / "corrupt.mp4").write_bytes((clip_directory / "0.mp4").read_bytes()[:600])
    flags = ["--model", captioner.model_directory, "--dtype", "float32"]
    stdout, _ = run_cli("caption", clip_directory, output, *flags, expected_status=1)
    assert "9 done, 2 failed" in stdout
    assert "corrupt.mp4: truncated" in stdout
    assert "sound.wav: holds no pictures" in stdout
    result = status(output, chapters=True)
    assert result.chapters["one frame"][0].caption
    assert {report.frames_embedded for report in result.reports} == {0, 1, 8}

    scores = json.loads(run_cli("evaluate", output, captioner.manifest, "--split", "val", "--json")[0])
    assert (scores["videos"], scores["rouge_l"], round(scores["bleu_4"])) == (4, 100, 100)
    assert scores["cider"] > 900
    with pytest.raises(InputError, match="choose one with --split"):
        evaluate(output, captioner.manifest)

    (clip_directory / "corrupt.mp4").unlink()
    (clip_directory / "sound.wav").unlink()
    rerun = caption(clip_directory, output, model=captioner.model_directory, prune=True)
    assert rerun.log_directory is None
    assert rerun.plan.up_to_date == len(status(output).reports) == 9
    with pytest.raises(InputError, match="holds the results of `caption`"):
        chapter(TIDES_SUBTITLES, output)


@pytest.mark.slow
def test_the_chapters_of_an_earlier_run_keep_their_titles_and_get_captions(captioner, tmp_path):
    archive = tmp_path / "archive"
    chapter_output = tmp_path / "chapters"
    archive.mkdir()
    write_video(archive / "film.mp4", lambda time_s: make_slide(int(time_s // 40)), 80)
    (archive / "film.chapters.txt").write_text("0:00 One\n0:40 Two\n")
    shutil.copy(TIDES_SUBTITLES, archive)
    run_chapter_loop(archive, chapter_output, titles=False, keep_existing=True, model="untrained")
    run_caption_loop(chapter_output, tmp_path / "captions", model=captioner.model_directory)
    result = status(tmp_path / "captions", chapters=True)
    assert [chapter.title for chapter in result.chapters["film"]] == ["One", "Two"]
    assert all(chapter.caption for chapter in result.chapters["film"])
    assert "kept no pictures" in result.reports[1].error
    with pytest.raises(InputError, match="holds the results of `chapter`"):
        caption(chapter_output, chapter_output, model=captioner.model_directory)


@pytest.mark.slow
def test_vllm_writes_the_same_captions(captioner, tmp_path):
    environment = {**os.environ, **cpu_vllm.ENVIRONMENT, "PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}"}
    command = [sys.executable, __file__, captioner.manifest, tmp_path, captioner.model_directory]
    subprocess.run(command, env=environment, check=True)
    assert evaluate(tmp_path, captioner.manifest, split="val").scores["rouge_l"].value == 100


def test_a_missing_captioner_or_missing_captions_are_reported(tmp_path):
    manifest = write_clips(tmp_path / "clips", {"train": (2, 1)}, event_count=3)
    for flags in ([], ["--model", "shipped"]):
        _, stderr = run_cli("caption", manifest, tmp_path / "output", *flags, expected_status=2)
        assert "--part captioner" in stderr
    with pytest.raises(InputError, match="no clip has a caption"):
        train(manifest.parent, tmp_path / "model", part="captioner")


if __name__ == "__main__":  # vLLM reads its environment on import, so it runs in a separate process.
    engine_settings = {"engine": "vllm", "engine_args": cpu_vllm.ENGINE_ARGS, "dtype": "float32"}
    run_caption_loop(*sys.argv[1:3], model=sys.argv[3], split="val", **engine_settings)
