"""Fine-tuning over a frozen encoder, and the calibration of the chapter count."""

from unittest.mock import Mock

import pytest
import safetensors.torch
import torch

from causalchapter.segmenter.config import SegmenterConfig, open_segmenter
from causalchapter.segmenter.decoding import ChapterStart
from causalchapter.settings import OptimizerConfig
from causalchapter.store.locations import open_filesystem
from causalchapter.training.calibration import CalibrationLecture, calibrate_thresholds
from causalchapter.training.events import ignore_event
from causalchapter.training.fitting import calibrate_segmenter, prepare_trainer
from causalchapter.training.history import LossHistory, StepLosses
from causalchapter.training.objective import ChapteringObjective
from causalchapter.training.recipe import Recipe
from causalchapter.training.splitting import DatasetSplit
from causalchapter.training.vector_cache import CachedEncoder
from support.training import LECTURE_EXAMPLES, make_tiny_segmenter

INITIAL_CONFIG = SegmenterConfig(threshold=0.21, short_threshold=0.1)
SHORT_DURATION_S = 1000
LONG_DURATION_S = 4000


def test_fine_tuning_encodes_each_lecture_once_and_stores_a_whole_calibrated_model(tmp_path):
    model = make_tiny_segmenter()
    initial_weights = {name: weight.half() for name, weight in model.get_trainable_parameters().items()}
    model.encoder.encode = Mock(wraps=model.encoder.encode)
    directory = open_filesystem(tmp_path)
    settings = OptimizerConfig(epochs=2, learning_rate=3e-3, freeze_encoder=True)
    objective = ChapteringObjective(model, None, settings, CachedEncoder(model.encoder, directory))
    split = DatasetSplit(LECTURE_EXAMPLES * 2, [], "lecture", validation=LECTURE_EXAMPLES)

    trainer = prepare_trainer(objective, split, 0, ignore_event)
    list(trainer.run_steps())
    recipe = Recipe(model.config, None, settings)
    calibrate_segmenter(objective, recipe, split, trainer.history, ignore_event)
    objective.write_model(directory, {})

    assert model.encoder.encode.call_count == 2
    stored_weights = safetensors.torch.load_file(tmp_path / "segmenter.safetensors")
    changed_names = [name for name, weight in initial_weights.items() if not torch.equal(weight, stored_weights[name])]
    assert {name.partition(".")[0] for name in changed_names} == {"head"}
    assert open_segmenter(str(tmp_path)).config.short_threshold != recipe.segmenter.short_threshold

    model.config = recipe.segmenter
    unimproved_history = LossHistory(1, validation=[StepLosses(0, {"boundary": 1}), StepLosses(1, {"boundary": 2})])
    calibrate_segmenter(objective, recipe, split, unimproved_history, ignore_event)
    assert model.config == recipe.segmenter


def test_cached_vectors_are_not_shared_between_different_encoder_weights(tmp_path):
    encoder = make_tiny_segmenter().encoder.eval()
    vectors = CachedEncoder(encoder, open_filesystem(tmp_path)).encode(LECTURE_EXAMPLES[0])
    encoder.base.encoder.layer[0].output.LayerNorm.bias.data += 1
    assert (CachedEncoder(encoder, open_filesystem(tmp_path)).encode(LECTURE_EXAMPLES[0]) != vectors).any()


def make_lectures(duration_s, true_count, lecture_count=4):
    """Each has evenly spaced peaks of confidence 0.65, 0.55, ... 0.05."""
    peaks = [ChapterStart(duration_s * (index + 1) / 8, 0.65 - index / 10) for index in range(7)]
    return [CalibrationLecture(peaks, duration_s, true_count)] * lecture_count


def test_short_and_long_videos_each_get_their_true_count():
    lectures = make_lectures(SHORT_DURATION_S, true_count=6) + make_lectures(LONG_DURATION_S, true_count=3)
    config = calibrate_thresholds(INITIAL_CONFIG, lectures, keep_short_threshold=False)
    assert [lecture.count_chapters(config) for lecture in lectures] == [6] * 4 + [3] * 4


def test_the_long_threshold_is_never_left_below_a_raised_short_one():
    config = calibrate_thresholds(INITIAL_CONFIG, make_lectures(SHORT_DURATION_S, 5), keep_short_threshold=False)
    assert 0.25 < config.short_threshold == config.threshold <= 0.35


@pytest.mark.parametrize(
    ("lectures", "keep_short_threshold"),
    [
        (make_lectures(LONG_DURATION_S, true_count=6), False),
        (make_lectures(LONG_DURATION_S, true_count=2, lecture_count=3), False),
        (make_lectures(SHORT_DURATION_S, true_count=2), True),
    ],
    ids=["count is right", "too few lectures", "set by the user"],
)
def test_thresholds_stay_unchanged(lectures, keep_short_threshold):
    assert calibrate_thresholds(INITIAL_CONFIG, lectures, keep_short_threshold) == INITIAL_CONFIG
