"""What a training run reports while it works."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Progress:
    #: What is counted, such as STEP_UNIT.
    unit_name: str
    completed_count: int
    total_count: int
    #: The last step's training losses, by name.
    losses: dict[str, float] = field(default_factory=dict)


STEP_UNIT = "steps"
#: A string is a line for the user, such as the name of a phase that begins.
TrainingEvent = str | Progress
EventCallback = Callable[[TrainingEvent], None]


def ignore_event(event: TrainingEvent) -> None:
    pass


def track_progress[T](items: Sequence[T], unit_name: str, on_event: EventCallback) -> Iterator[T]:
    for index, item in enumerate(items):
        on_event(Progress(unit_name, index, len(items)))
        yield item
