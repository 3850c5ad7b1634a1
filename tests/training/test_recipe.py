"""Resolution of the training settings against the initial model."""

from dataclasses import replace

import pytest

from causalchapter.settings import PRESETS, TrainSettings
from causalchapter.training.recipe import make_recipe, open_initial_models, plan_training
from causalchapter_jobs.config import CPU_DEFAULTS
from support.training import LECTURE_EXAMPLES


@pytest.mark.parametrize(
    ("overrides", "expected_threshold"),
    [({}, 0.17), ({"start": "scratch"}, 0.21), ({"short_threshold": 0.21}, 0.21)],
    ids=["shipped", "scratch", "explicit"],
)
def test_short_threshold_defaults_to_that_of_the_initial_model(overrides, expected_threshold):
    settings = TrainSettings(**overrides)
    initial_models = open_initial_models(settings, CPU_DEFAULTS["llm"])
    recipe = make_recipe(settings, initial_models, LECTURE_EXAMPLES, CPU_DEFAULTS)
    assert recipe.segmenter.short_threshold == expected_threshold


def plan_lectures(lecture_count, **overrides):
    settings = TrainSettings(**overrides)
    examples = [replace(LECTURE_EXAMPLES[0], video_id=str(index)) for index in range(lecture_count)]
    return plan_training(settings, open_initial_models(settings, CPU_DEFAULTS["llm"]), examples, CPU_DEFAULTS)


@pytest.mark.parametrize(
    ("lecture_count", "overrides", "expected"),
    [
        (20, {}, True),
        (250, {}, False),
        (250, {"freeze_encoder": True}, True),
        (20, {"start": "scratch"}, False),
        (20, PRESETS["paper"], False),
    ],
)
def test_the_encoder_is_frozen_only_for_fine_tuning_on_little_data(lecture_count, overrides, expected):
    recipe, _ = plan_lectures(lecture_count, **overrides)
    assert recipe.optimising.freeze_encoder is expected


@pytest.mark.parametrize(
    ("lecture_count", "held_out", "expected_counts"),
    [(20, 0.2, [12, 4, 4]), (1000, 0.2, [750, 50, 200]), (2, 0.2, [1, 0, 1]), (1, 0.2, [1, 0, 0]), (20, 0, [20, 0, 0])],
)
def test_each_lecture_is_in_exactly_one_part_of_the_split(lecture_count, held_out, expected_counts):
    _, split = plan_lectures(lecture_count, held_out=held_out)
    parts = [split.train, split.validation, split.held_out]
    assert list(map(len, parts)) == expected_counts
    assert len({example.video_id for part in parts for example in part}) == lecture_count
