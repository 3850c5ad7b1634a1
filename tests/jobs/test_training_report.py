"""What `train` prints and stores, and what it says about earlier runs. These tests start no Ray."""

import json
import struct
from xml.etree import ElementTree

import pytest
from tensorboardX.proto.event_pb2 import Event

from causalchapter.errors import InputError
from causalchapter.metrics.evaluation import score_boundaries
from causalchapter.metrics.pairs import EvaluationPair
from causalchapter.records.chapter import build_chapters
from causalchapter.settings import OptimizerConfig, TrainSettings
from causalchapter.store.locations import open_filesystem
from causalchapter.training.events import Progress
from causalchapter.training.history import LossHistory, StepLosses
from causalchapter.training.recipe import Recipe
from causalchapter_jobs.cli.score_display import TrainingDisplay, print_training_result
from causalchapter_jobs.training.result import TrainingResult, build_training_metadata
from causalchapter_jobs.training.work_directory import register_run

HELD_OUT_IDS = [f"course/{index}" for index in range(6)]
HISTORY = LossHistory(
    2,
    training=[StepLosses(1, {"boundary": 0.5}), StepLosses(2, {"boundary": 0.25})],
    validation=[StepLosses(0, {"boundary": 1.0}), StepLosses(2, {"boundary": 0.75})],
)


def make_result(new_boundary_s, default_boundary_s):
    """The true boundary is at 100 s."""
    reference = build_chapters([0, 100], 600)
    evaluations = {
        name: score_boundaries(
            [EvaluationPair(key, build_chapters([0, time_s], 600), reference) for key in HELD_OUT_IDS]
        )
        for name, time_s in {"new": new_boundary_s, "default": default_boundary_s}.items()
    }
    return TrainingResult(["a"], ["b"], HELD_OUT_IDS, "course", evaluations, "lecture", HISTORY)


@pytest.mark.parametrize(
    ("new_boundary_s", "default_boundary_s", "verdict"),
    [(100, 300, "better"), (300, 100, "worse"), (90, 100, "undecided")],
)
def test_only_a_better_model_is_recommended(capsys, new_boundary_s, default_boundary_s, verdict):
    print_training_result(make_result(new_boundary_s, default_boundary_s), "model")
    stdout = capsys.readouterr().out
    assert f"Verdict: {verdict}" in stdout
    assert ("Use it with --model model" in stdout) == (verdict == "better")


def read_scalars(path):
    """A TFRecord is a length of 8 bytes, a checksum of 4, the data, and another checksum."""
    scalars = []
    with path.open("rb") as file:
        while header := file.read(12):
            event = Event.FromString(file.read(struct.unpack("<Q4x", header)[0]))
            file.read(4)
            scalars += [(event.step, value.tag, value.simple_value) for value in event.summary.value]
    return scalars


def test_the_report_has_the_scores_the_ids_and_the_losses(tmp_path):
    make_result(100, 300).write_report(open_filesystem(tmp_path))
    report = json.loads((tmp_path / "_report/training.json").read_text())
    assert (report["verdict"], report["held_out_ids"], report["validation_ids"]) == ("better", HELD_OUT_IDS, ["b"])
    assert [scores["f1_at_30"] for scores in report["scores"].values()] == [100, 0]
    assert LossHistory.from_dict(report["history"]) == HISTORY

    plot = ElementTree.parse(tmp_path / "_report/losses.svg")
    tooltips = [element.text for element in plot.iterfind(".//{*}title")]
    assert tooltips == ["Step 1: 0.5000", "Step 2: 0.2500", "Step 0: 1.0000", "Step 2: 0.7500"]
    (event_path,) = tmp_path.glob("_report/tensorboard/validation/*tfevents*")
    assert read_scalars(event_path) == [(0, "loss/boundary", 1.0), (2, "loss/boundary", 0.75)]


def test_the_display_shows_a_phase_at_once_and_each_phases_progress(capsys):
    with TrainingDisplay() as display:
        assert capsys.readouterr().err == "Reading the labels\n"
        for event in (Progress("lectures", 0, 9), "Training", Progress("steps", 1, 5, {"boundary": 0.5})):
            display.show_event(event)
    assert capsys.readouterr().err.splitlines() == ["0 of 9 lectures", "Training", "1 of 5 steps, boundary loss 0.500"]


def start_run(directory, epochs=3.0, example_keys="a"):
    """Returns the run's subdirectory, and the messages."""
    recipe = Recipe(None, None, OptimizerConfig(epochs=epochs))
    metadata = build_training_metadata(TrainSettings(), recipe, [])
    messages = []
    run_name = register_run(open_filesystem(directory), recipe, metadata, example_keys, messages.append)
    return directory / "_training" / run_name, messages


def test_a_discarded_checkpoint_is_announced_with_the_reason(tmp_path):
    run_directory, _ = start_run(tmp_path)
    assert start_run(tmp_path, epochs=4.0)[1] == []
    (run_directory / "checkpoint_1").mkdir()
    (run_directory / "checkpoint_1/state.safetensors").touch()
    assert "is discarded, because epochs was 3.0 and is now 5.0." in start_run(tmp_path, epochs=5.0)[1][0]
    assert "because the data has changed." in start_run(tmp_path, example_keys="b")[1][0]
    assert start_run(tmp_path) == (run_directory, [])


def test_only_the_run_that_wrote_a_model_may_replace_it(tmp_path):
    run_directory, _ = start_run(tmp_path)
    for path in (run_directory / "history.json", tmp_path / "segmenter.json"):
        path.write_text("{}")
    assert start_run(tmp_path)[0] == run_directory
    with pytest.raises(InputError, match="already holds a model"):
        start_run(tmp_path, epochs=5.0)
