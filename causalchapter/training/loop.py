"""The training loop. In a process group, each worker processes its shard of every batch."""

import json
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Protocol

import safetensors.torch
import torch
import torch.distributed as dist
from torch import Tensor

from causalchapter.settings import OptimizerConfig
from causalchapter.training.history import LossHistory, StepLosses
from causalchapter.training.splitting import HasVideoId

#: The learning rate rises linearly over this fraction of the steps, and then decays linearly to zero.
WARMUP_FRACTION = 0.05
WEIGHT_DECAY = 0.05
MAX_GRADIENT_NORM = 1.0
VALIDATIONS_PER_EPOCH = 2
MAX_VALIDATION_COUNT = 10

#: Trainable weights by name, and their peak learning rate.
ParameterGroup = tuple[dict[str, Tensor], float]


@dataclass(frozen=True)
class Batch[E: HasVideoId]:
    """One step's examples over all workers, each with its random seed."""

    examples: list[E]
    seeds: list[int]
    #: The indices into `examples` that this worker trains on.
    local_indices: range
    #: The fraction of the steps that is complete.
    progress: float


class Objective[E: HasVideoId](Protocol):
    def get_parameter_groups(self) -> list[ParameterGroup]:
        """Each group's gradient is clipped separately."""

    def accumulate_gradients(self, batch: Batch[E]) -> dict[str, float]:
        """Add this worker's part of the gradient of the batch's mean loss, and return this worker's mean losses.

        A weight whose `requires_grad` is False afterwards is not updated.
        """


def group_parameters(weights: dict[str, Tensor], rates_by_prefix: dict[str, float]) -> list[ParameterGroup]:
    """Return one group for each prefix, with the `weights` whose names start with it."""
    return [
        ({name: weight for name, weight in weights.items() if name.startswith(prefix)}, rate)
        for prefix, rate in rates_by_prefix.items()
    ]


def build_example_order(video_ids: Sequence[str], settings: OptimizerConfig, seed: int) -> list[int]:
    """Return the example indices of the whole run, shuffled within each epoch, and rounded to whole batches."""
    epoch_indices = []
    for index, video_id in enumerate(video_ids):
        epoch_indices += [index] * _get_repeat_count(video_id, settings.repeat or {})
    step_count = max(1, round(settings.epochs * len(epoch_indices) / settings.batch_lectures))
    total_count = step_count * settings.batch_lectures

    rng = random.Random(seed)
    order = []
    for _ in range(math.ceil(total_count / len(epoch_indices))):
        order += rng.sample(epoch_indices, len(epoch_indices))
    return order[:total_count]


def get_rank_and_world_size() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def select_shard[T](items: Sequence[T]) -> Sequence[T]:
    rank, world_size = get_rank_and_world_size()
    return items[rank::world_size]


def gather_shards[T](local_items: list[T]) -> list[T]:
    """Return the items of all workers, in the order of their ranks. Every worker must call it."""
    _, world_size = get_rank_and_world_size()
    if world_size == 1:
        return local_items
    shards: list[list[T]] = [[] for _ in range(world_size)]
    dist.all_gather_object(shards, local_items)
    return [item for shard in shards for item in shard]


def _get_repeat_count(video_id: str, counts_by_prefix: dict[str, int]) -> int:
    return next((count for prefix, count in counts_by_prefix.items() if video_id.startswith(prefix)), 1)


class Trainer[E: HasVideoId]:
    """All randomness derives from `seed` and the position in `order`, so worker count and restarts change nothing."""

    def __init__(
        self,
        objective: Objective[E],
        examples: Sequence[E],
        settings: OptimizerConfig,
        seed: int,
        validate: Callable[[], dict[str, float]] | None = None,
    ) -> None:
        """`validate` returns the validation losses, the same on every worker. It enables early stopping."""
        self.objective = objective
        self.examples = examples
        self.settings = settings
        self.seed = seed
        self.order = build_example_order([example.video_id for example in examples], settings, seed)
        self.step = 0
        self.step_count = len(self.order) // settings.batch_lectures
        self.history = LossHistory(self.step_count)
        self._validate = validate
        validation_count = min(MAX_VALIDATION_COUNT, math.ceil(VALIDATIONS_PER_EPOCH * settings.epochs))
        validation_interval = self.step_count / validation_count
        self._validation_steps = {round(index * validation_interval) for index in range(validation_count + 1)}
        self._best_weights: dict[str, Tensor] = {}
        groups = [(weights, rate) for weights, rate in objective.get_parameter_groups() if weights]
        self.weights = {name: weight for weights, _ in groups for name, weight in weights.items()}
        optimizer_groups = [{"params": list(weights.values()), "peak_lr": rate} for weights, rate in groups]
        self.optimizer = torch.optim.AdamW(optimizer_groups, weight_decay=WEIGHT_DECAY, fused=True)

    def run_steps(self) -> Iterator[dict[str, float]]:
        """Run the remaining steps, and yield each one's mean losses on this worker.

        At the end, the weights are those of `history.best_step`, which may be the initial ones.
        """
        if self.step == 0:
            self._run_validation()
        while self.step < self.step_count and not self.history.should_stop:
            losses = self.compute_gradients()
            rate_factor = self._compute_rate_factor()
            for group in self.optimizer.param_groups:
                torch.nn.utils.clip_grad_norm_(group["params"], MAX_GRADIENT_NORM, error_if_nonfinite=True)
                group["lr"] = group["peak_lr"] * rate_factor
            self.optimizer.step()
            self.step += 1
            self.history.training.append(StepLosses(self.step, losses))
            self._run_validation()
            yield losses
        for name, best_weight in self._best_weights.items():
            self.weights[name].data.copy_(best_weight)

    def _run_validation(self) -> None:
        if not self._validate or self.step not in self._validation_steps:
            return
        self.history.validation.append(StepLosses(self.step, self._validate()))
        if self.history.best_step == self.step:
            self._best_weights = {name: weight.detach().to("cpu", copy=True) for name, weight in self.weights.items()}

    def _compute_rate_factor(self) -> float:
        warmup = (self.step + 1) / (WARMUP_FRACTION * self.step_count)
        decay = (1 - self.step / self.step_count) / (1 - WARMUP_FRACTION)
        return min(1, warmup, decay)

    def compute_gradients(self) -> dict[str, float]:
        """Compute the current step's gradients, summed over all workers, and return this worker's mean losses."""
        rank, world_size = get_rank_and_world_size()
        self.optimizer.zero_grad()
        losses = self.objective.accumulate_gradients(self._build_batch(rank, world_size))
        for weight in self.weights.values():
            if not weight.requires_grad:
                continue
            # Every worker must all-reduce the same tensors, including those that its examples did not use.
            if weight.grad is None:
                weight.grad = torch.zeros_like(weight)
            if world_size > 1:
                dist.all_reduce(weight.grad)
        return losses

    def _build_batch(self, rank: int, world_size: int) -> Batch[E]:
        batch_size = self.settings.batch_lectures
        positions = range(self.step * batch_size, (self.step + 1) * batch_size)
        return Batch(
            examples=[self.examples[self.order[position]] for position in positions],
            seeds=[self.seed * len(self.order) + position for position in positions],
            local_indices=range(rank, batch_size, world_size),
            progress=self.step / self.step_count,
        )

    def save_checkpoint(self, path: Path) -> None:
        tensors = {f"{name}/best": weight for name, weight in self._best_weights.items()}
        for name, weight in self.weights.items():
            tensors[f"{name}/weight"] = weight.detach()
            for state_key, tensor in self.optimizer.state[weight].items():
                tensors[f"{name}/{state_key}"] = tensor
        safetensors.torch.save_file(tensors, path, {"history": json.dumps(asdict(self.history))})

    def load_checkpoint(self, path: Path) -> None:
        with safetensors.safe_open(path, "pt") as file:
            self.history = LossHistory.from_dict(json.loads(file.metadata()["history"]))
        self.step = len(self.history.training)
        for key, tensor in safetensors.torch.load_file(path).items():
            name, state_key = key.split("/")
            weight = self.weights[name]
            if state_key == "weight":
                weight.data.copy_(tensor)
            elif state_key == "best":
                self._best_weights[name] = tensor.clone()
            else:
                self.optimizer.state[weight][state_key] = tensor.to(weight.device, copy=True)
