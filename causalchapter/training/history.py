"""The losses of a training run, and the early stopping rule that reads them."""

from dataclasses import dataclass, field
from typing import Any, Self

#: Training stops after this many validations in a row that do not improve on the best one.
MAX_STALE_VALIDATIONS = 3


@dataclass(frozen=True)
class StepLosses:
    #: The number of completed steps. Step 0 is the initial model.
    step: int
    losses: dict[str, float]

    @property
    def total(self) -> float:
        return sum(self.losses.values())


@dataclass(frozen=True)
class LossHistory:
    planned_step_count: int
    training: list[StepLosses] = field(default_factory=list)
    validation: list[StepLosses] = field(default_factory=list)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        training, validation = ([StepLosses(**entry) for entry in values[key]] for key in ("training", "validation"))
        return cls(values["planned_step_count"], training, validation)

    @property
    def best_step(self) -> int:
        """The step whose weights are kept: the first with the lowest validation loss or, without any, the last."""
        if not self.validation:
            return len(self.training)
        return min(self.validation, key=lambda entry: entry.total).step

    @property
    def should_stop(self) -> bool:
        best_step = self.best_step
        return sum(entry.step > best_step for entry in self.validation) >= MAX_STALE_VALIDATIONS
