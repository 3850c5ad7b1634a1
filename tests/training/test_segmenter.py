import os
import subprocess
import sys
from itertools import islice

import pytest
import safetensors.torch
import torch
import torch.distributed as dist

from causalchapter.records.examples import LectureExample
from causalchapter.segmenter import text_encoder
from causalchapter.segmenter.losses import build_soft_labels, compute_segmenter_losses
from causalchapter.settings import OptimizerConfig
from causalchapter.training.events import ignore_event
from causalchapter.training.fitting import prepare_trainer
from causalchapter.training.loop import Trainer, build_example_order
from causalchapter.training.objective import ChapteringObjective
from causalchapter.training.splitting import DatasetSplit, split_examples
from support.inputs import ROOT
from support.training import LECTURE_EXAMPLES, make_tiny_segmenter

pytestmark = pytest.mark.slow


def make_trainer(epochs=6, **config):
    settings = OptimizerConfig(epochs=epochs, learning_rate=5e-4)
    objective = ChapteringObjective(make_tiny_segmenter(**config), None, settings)
    return Trainer(objective, LECTURE_EXAMPLES, settings, seed=0)


def compute_first_step_gradients():
    trainer = make_trainer()
    trainer.compute_gradients()
    return {name: weight.grad for name, weight in trainer.weights.items()}


def compute_initial_validation_loss():
    split = DatasetSplit(LECTURE_EXAMPLES, [], "lecture", validation=LECTURE_EXAMPLES)
    trainer = prepare_trainer(make_trainer().objective, split, 0, ignore_event)
    next(trainer.run_steps())
    return {"validation_loss": torch.tensor(trainer.history.validation[0].total)}


def test_two_workers_compute_the_same_gradients_and_validation_loss_as_one(tmp_path):
    ranks = ["0", "1"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    workers = [subprocess.Popen([sys.executable, __file__, rank, tmp_path], env=environment) for rank in ranks]
    assert [worker.wait() for worker in workers] == [0, 0]
    expected = compute_first_step_gradients() | compute_initial_validation_loss()
    assert all(expected[name].abs().sum() > 0 for name in expected if "visual" not in name and "key.bias" not in name)
    for rank in ranks:
        torch.testing.assert_close(safetensors.torch.load_file(tmp_path / rank), expected)


def test_a_resumed_run_ends_with_the_same_weights_as_an_uninterrupted_run(tmp_path):
    uninterrupted = make_trainer()
    list(uninterrupted.run_steps())

    interrupted = make_trainer()
    list(islice(interrupted.run_steps(), 2))
    interrupted.save_checkpoint(tmp_path / "checkpoint")

    resumed = make_trainer()
    resumed.load_checkpoint(tmp_path / "checkpoint")
    assert len(list(resumed.run_steps())) == 4
    torch.testing.assert_close(resumed.weights, uninterrupted.weights)


@pytest.mark.parametrize(
    ("cue", "auxiliary_losses"),
    [("lcds", {"reconstruction"}), ("contrastive", {"contrastive"}), ("similarity", set()), ("none", set())],
)
def test_every_loss_decreases(cue, auxiliary_losses):
    first_losses, *_, last_losses = make_trainer(epochs=30, cue=cue).run_steps()
    assert set(first_losses) == {"boundary"} | auxiliary_losses
    assert all(last_losses[name] < first_losses[name] for name in first_losses)


def test_only_the_reconstruction_loss_trains_the_predictor():
    model = make_tiny_segmenter()
    losses, _ = compute_segmenter_losses(model, LECTURE_EXAMPLES[0])
    for name, loss in losses.items():
        (gradient,) = torch.autograd.grad(loss, model.head.predictor[1].weight, retain_graph=True, allow_unused=True)
        assert (gradient is not None) == (name == "reconstruction")


def test_window_sampling_does_not_change_the_encoder_output(monkeypatch):
    encoder = make_tiny_segmenter().encoder.eval()
    tokens, lengths = encoder.tokenize([unit.text for unit in LECTURE_EXAMPLES[0].units])
    monkeypatch.setattr(text_encoder.torch, "randint", lambda *_: torch.tensor(0))  # Disables the window shift.
    sampled_vectors = encoder(tokens, lengths, near_boundary=torch.arange(len(lengths)) == 30)
    torch.testing.assert_close(sampled_vectors, encoder(tokens, lengths), atol=0.02, rtol=0)


def test_soft_labels_sum_to_the_boundary_count():
    assert build_soft_labels(LECTURE_EXAMPLES[0]).sum() == pytest.approx(3, abs=1e-3)


def test_repeat_oversamples_the_examples_with_an_id_prefix():
    order = build_example_order(["a/1", "b/1"], OptimizerConfig(epochs=2, repeat={"b/": 3}), seed=0)
    assert order.count(0) == 2
    assert order.count(1) == 6


def make_course_examples(course_count):
    return [LectureExample(f"course{course}/{index}", [], []) for course in range(course_count) for index in range(4)]


def test_several_courses_are_split_by_course():
    split = split_examples(make_course_examples(5), 0.2, seed=0)
    assert split.split_by == "course"
    assert len(split.train) == 16
    assert len({example.video_id.partition("/")[0] for example in split.held_out}) == 1


def test_a_single_course_is_split_by_lecture():
    split = split_examples(make_course_examples(1), 0.2, seed=0)
    assert split.split_by == "lecture"
    assert len(split.held_out) == 1


if __name__ == "__main__":  # A worker process of the two-worker test.
    rank, directory = sys.argv[1:]
    dist.init_process_group("gloo", f"file://{directory}/rendezvous", world_size=2, rank=int(rank))
    safetensors.torch.save_file(
        compute_first_step_gradients() | compute_initial_validation_loss(), f"{directory}/{rank}"
    )
    dist.destroy_process_group()
