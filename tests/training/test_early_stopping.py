"""Early stopping, on a one-weight objective whose validation losses are known in advance."""

from dataclasses import dataclass
from itertools import islice

import pytest
import torch

from causalchapter.settings import OptimizerConfig
from causalchapter.training.events import Progress
from causalchapter.training.fitting import run_reported_steps
from causalchapter.training.loop import Trainer


@dataclass
class Example:
    video_id: str


class RisingWeightObjective:
    """Each step raises the weight, and the validation loss is its distance from `optimum`."""

    def __init__(self, optimum):
        self.optimum = optimum
        self.weight = torch.zeros(1, requires_grad=True)

    def get_parameter_groups(self):
        return [({"weight": self.weight}, 0.1)]

    def accumulate_gradients(self, batch):
        (-self.weight).sum().backward()
        return {"boundary": -self.weight.item()}

    def validate(self):
        return {"boundary": abs(self.weight.item() - self.optimum)}


def make_trainer(optimum):
    """It has 20 steps, and validates at every second one."""
    objective = RisingWeightObjective(optimum)
    examples = [Example(str(index)) for index in range(8)]
    return Trainer(objective, examples, OptimizerConfig(epochs=5), 0, objective.validate)


def test_training_stops_after_three_stale_validations_and_restores_the_best_weights():
    trainer = make_trainer(optimum=0.4)
    list(trainer.run_steps())
    assert (trainer.history.best_step, trainer.step) == (4, 10)
    assert trainer.objective.validate() == trainer.history.validation[2].losses


def test_the_initial_weights_are_kept_if_no_step_improves_on_them():
    trainer = make_trainer(optimum=-1)
    list(trainer.run_steps())
    assert trainer.history.best_step == 0
    assert trainer.objective.weight.item() == 0


def test_the_last_step_is_a_candidate():
    trainer = make_trainer(optimum=9)
    list(trainer.run_steps())
    assert trainer.history.best_step == 20


@pytest.mark.parametrize("checkpoint_step", [3, 7, 10])
def test_a_resume_is_announced_and_keeps_the_history_and_the_best_weights(tmp_path, checkpoint_step):
    uninterrupted = make_trainer(optimum=0.4)
    list(uninterrupted.run_steps())
    interrupted = make_trainer(optimum=0.4)
    list(islice(interrupted.run_steps(), checkpoint_step))
    interrupted.save_checkpoint(tmp_path / "checkpoint")

    resumed = make_trainer(optimum=0.4)
    resumed.load_checkpoint(tmp_path / "checkpoint")
    events = []
    list(run_reported_steps(resumed, events.append))
    assert events[0] == f"Resuming from the checkpoint at step {checkpoint_step}"
    assert resumed.history == uninterrupted.history
    assert resumed.objective.weight == uninterrupted.objective.weight


def test_every_step_and_validation_loss_is_reported():
    events = []
    list(run_reported_steps(make_trainer(optimum=0.4), events.append))
    assert [event.completed_count for event in events if isinstance(event, Progress)] == list(range(11))
    messages = [event for event in events if isinstance(event, str)]
    assert messages[:2] == ["Training", "Validation loss at step 0 of 20: boundary 0.4000"]
    assert len(messages) == 8
    assert messages[-1].startswith("Stopped early at step 10")
