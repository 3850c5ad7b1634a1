"""The training job, on the real Ray Train."""

import json
import random
import re
import signal
from bisect import bisect_right

import pytest
import torch
from transformers import AutoTokenizer, BertConfig, BertModel

from benchmarks.loop import run_chapter_loop
from causalchapter.settings import TrainSettings
from causalchapter.store.locations import open_filesystem
from causalchapter.text.timestamps import format_hms
from causalchapter_jobs import evaluate, train
from causalchapter_jobs.training.data import open_training_data
from support.inputs import EXAMPLES_DIRECTORY, build_webvtt, make_slide, write_video
from support.processes import (
    find_descendants,
    list_process_tree,
    run_cli,
    start_cli,
    wait_for_exit,
    wait_until,
    wait_until_exited,
)

SLIDE_TITLES = ["Red Giant Stars", "Plate Tectonics Today", "Roman Law Courts", "Protein Folding Rules"]


@pytest.fixture(scope="module")
def tiny_encoder_flags(tmp_path_factory):
    directory = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    config = BertConfig(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
    BertModel(config).save_pretrained(directory)
    AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").save_pretrained(directory)
    return ["--start", "scratch", "--text-model", directory, "--layers", 1]


def write_slide_lecture(stem, rng):
    """Its transcript is constant, so only the slides determine its three chapters and their titles."""
    start_times = [0, rng.randrange(60, 260, 10), rng.randrange(340, 540, 10)]
    slide_indices = rng.sample(range(len(SLIDE_TITLES)), 3)
    slides = list(map(make_slide, slide_indices))
    stem.parent.mkdir(parents=True, exist_ok=True)
    write_video(stem.with_suffix(".mp4"), lambda time_s: slides[bisect_right(start_times, time_s) - 1], 600, fps=1)
    cues = [(start_s, start_s + 10, "And so it goes on.") for start_s in range(0, 600, 10)]
    stem.with_suffix(".vtt").write_text(build_webvtt(cues))
    markers = zip(start_times, slide_indices, strict=True)
    lines = [f"{format_hms(start_s)} {SLIDE_TITLES[index]}\n" for start_s, index in markers]
    stem.with_suffix(".chapters.txt").write_text("".join(lines))


@pytest.mark.slow
def test_a_model_learns_boundaries_and_titles_that_only_the_frames_show(tmp_path, tiny_encoder_flags, tiny_llms):
    rng = random.Random(0)
    for index in range(12):
        write_slide_lecture(tmp_path / f"data/course{index % 3}/{index}", rng)
    model_directory = tmp_path / "model"

    flags = ["--part", "both", "--llm", tiny_llms["llama"], "--transcript-tokens", 32, "--adapter-learning-rate", 5e-3]
    flags += ["--no-temporal", "--epochs", 34, "--learning-rate", 3e-4, "--held-out", 0.33, "--chapters-per-lecture", 1]
    stdout, _ = run_cli("train", tmp_path / "data", model_directory, *flags, *tiny_encoder_flags)
    assert "4 held-out lectures, split by course" in stdout
    assert re.search(r"^default +\d", stdout, re.MULTILINE)
    new_model_row = re.search(r"^new .*", stdout, re.MULTILINE)[0]
    f1, *_, rouge = map(float, re.findall(r"([\d.]+) \(", new_model_row))
    assert min(f1, rouge) >= 90, stdout
    filenames = {entry.name for entry in open_filesystem(model_directory).list()}
    assert {"segmenter.json", "generator.json", "soft_tokens.safetensors", "adapter/adapter_config.json"} < filenames
    assert len([name for name in filenames if not name.startswith("_report/")]) == 6
    assert "Verdict: undecided" in stdout
    assert len(json.loads((model_directory / "_report/training.json").read_text())["held_out_ids"]) == 4

    def score_titles(output, **settings):
        run_chapter_loop(tmp_path / "data/course0", output, model=model_directory, keep_times=True, **settings)
        return evaluate(output, tmp_path / "data/course0").scores["rouge_l_by_time"].value

    assert score_titles(tmp_path / "with_frames") >= 90
    assert score_titles(tmp_path / "without_frames", frames="none") <= 50  # No better than chance.

    examples = open_training_data(tmp_path / "with_frames", TrainSettings()).load_examples("", None)
    assert [len(example.get_target_indices()) for example in examples] == [3] * 4
    assert all(example.is_model_labeled and example.frames for example in examples)


@pytest.mark.slow
def test_two_workers_resume_from_s3_after_sigint_and_sigkill_and_no_process_survives(bucket, tiny_encoder_flags):
    model = open_filesystem(f"{bucket}/model")
    command = ["train", EXAMPLES_DIRECTORY / "earth", model.uri, *tiny_encoder_flags]
    command += ["--workers", 2, "--epochs", 200, "--held-out", 0]

    def list_filenames():
        return [entry.name for entry in model.list()]

    def stop_job(job, signal_number, expected_status):
        processes = list_process_tree(job.pid)
        job.send_signal(signal_number)
        wait_for_exit(job, expected_status)
        wait_until_exited(processes)
        assert "segmenter.json" not in list_filenames()

    job = start_cli(*command)
    wait_until(lambda: find_descendants(job.pid, "^ray::RayTrainWorker"))
    stop_job(job, signal.SIGINT, expected_status=130)

    job = start_cli(*command, "--checkpoint-seconds", 0)
    wait_until(lambda: any(name.endswith("checkpoint_manager_snapshot.json") for name in list_filenames()))
    stop_job(job, signal.SIGKILL, expected_status=-signal.SIGKILL)

    _, stderr = run_cli(*command)
    assert int(re.search(r"Resuming from the checkpoint at step (\d+)", stderr)[1]) >= 1
    assert "discarded" not in stderr
    assert [name for name in list_filenames() if not name.startswith("_report/")] == [
        "segmenter.json",
        "segmenter.safetensors",
    ]


def test_a_model_is_never_overwritten(tmp_path):
    (tmp_path / "segmenter.json").write_text("{}")
    with pytest.raises(ValueError, match="already holds a model"):
        train(EXAMPLES_DIRECTORY, tmp_path)
