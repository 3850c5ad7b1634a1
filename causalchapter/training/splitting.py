"""The split of labeled examples into training, validation and held-out sets."""

import math
import random
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Protocol

#: Of the lectures that are not held out.
VALIDATION_FRACTION = 0.2
MAX_VALIDATION_LECTURES = 50


class HasVideoId(Protocol):
    @property
    def video_id(self) -> str: ...


@dataclass(frozen=True)
class DatasetSplit[E: HasVideoId]:
    train: list[E]
    held_out: list[E]
    #: "course" or "lecture".
    split_by: str
    #: For early stopping and calibration. The held-out examples influence neither, so their scores are unbiased.
    validation: list[E] = field(default_factory=list)


def split_examples[E: HasVideoId](examples: list[E], held_out_fraction: float, seed: int) -> DatasetSplit[E]:
    """Hold out whole courses, where a course is a directory. With a single course, hold out lectures."""
    examples_by_course = defaultdict(list)
    for example in examples:
        examples_by_course[example.video_id.rpartition("/")[0]].append(example)
    if len(examples_by_course) > 1:
        split_by = "course"
        groups = list(examples_by_course.values())
    else:
        split_by = "lecture"
        groups = [[example] for example in examples]
    random.Random(seed).shuffle(groups)

    target_count = held_out_fraction * len(examples)
    held_out: list[E] = []
    for group in groups:
        is_closer_to_target = len(held_out) + len(group) / 2 < target_count
        leaves_train_examples = len(held_out) + len(group) < len(examples)
        if is_closer_to_target and leaves_train_examples:
            held_out += group
    if held_out_fraction and not held_out and len(groups) > 1:
        held_out = min(groups, key=len)

    held_out_ids = {example.video_id for example in held_out}
    train = [example for example in examples if example.video_id not in held_out_ids]
    return DatasetSplit(train, held_out, split_by)


def split_off_validation[E: HasVideoId](split: DatasetSplit[E], seed: int) -> DatasetSplit[E]:
    """Move random lectures from `split.train` to `validation`. Whole courses would be too coarse for little data."""
    count = min(math.ceil(VALIDATION_FRACTION * len(split.train)), MAX_VALIDATION_LECTURES, len(split.train) - 1)
    indices = set(random.Random(seed).sample(range(len(split.train)), max(0, count)))
    return replace(
        split,
        train=[example for index, example in enumerate(split.train) if index not in indices],
        validation=[split.train[index] for index in sorted(indices)],
    )
