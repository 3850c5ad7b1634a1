"""Selection of the weights for chaptering and for training, including the license restrictions."""

import json
import shutil

import pytest

from causalchapter.errors import InputError
from causalchapter.model_selection import select_models
from causalchapter.settings import PRESETS, TitlingConfig, TrainSettings, WeightsConfig
from causalchapter.store.model_directory import SHIPPED_DIRECTORY
from causalchapter.titling.titler import compute_prompt_overhead
from causalchapter.training.recipe import make_recipe, open_initial_models
from causalchapter_jobs.config import CPU_DEFAULTS, GPU_DEFAULTS
from support.training import LECTURE_EXAMPLES

LLM = CPU_DEFAULTS["llm"]


def select_uris(llm=None, default_llm=LLM, **weights):
    """Return the URIs of the selected segmenter and generator."""
    models = select_models(WeightsConfig(**weights), llm, default_llm)
    return models.segmenter.uri, models.generator.uri if models.generator else None


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, ("shipped", "shipped")),
        ({"adapter": False}, ("shipped", None)),
        ({"llm": "other"}, ("shipped", None)),
        ({"default_llm": GPU_DEFAULTS["llm"]}, ("shipped", None)),
        ({"model": "untrained"}, ("untrained", None)),
        ({"commercial": True}, ("untrained", None)),
    ],
)
def test_the_shipped_adapter_is_selected_only_if_enabled_and_the_llm_matches(arguments, expected):
    assert select_uris(**arguments) == expected


def test_a_missing_segmenter_falls_back_to_the_shipped_one_unless_commercial(tmp_path):
    directory = str(tmp_path)
    header_path = tmp_path / "generator.json"
    shutil.copy(SHIPPED_DIRECTORY / "generator.json", header_path)
    assert select_uris(model=directory, default_llm="other") == ("shipped", directory)
    with pytest.raises(InputError, match="--commercial rules out"):
        select_uris(model=directory, commercial=True)

    header = json.loads(header_path.read_text())
    header_path.write_text(json.dumps(header | {"licence": "MIT"}))
    assert select_uris(model=directory, commercial=True) == ("untrained", directory)


def test_commercial_training_loads_no_shipped_weights():
    assert len(open_initial_models(TrainSettings(part="both"), LLM).artifacts) == 2
    assert open_initial_models(TrainSettings(part="both", commercial=True), LLM).artifacts == []
    with pytest.raises(InputError, match="--commercial rules out"):
        open_initial_models(TrainSettings(commercial=True, start="shipped"), LLM)


def test_the_paper_preset_resolves_to_the_published_recipe():
    settings = TrainSettings(**PRESETS["paper"])
    recipe = make_recipe(settings, open_initial_models(settings, LLM), LECTURE_EXAMPLES, CPU_DEFAULTS)
    config = recipe.generator
    assert config.llm == "Qwen/Qwen2.5-7B-Instruct"
    assert config.rank == 32
    assert config.alpha == 64
    assert config.lora_layers is None
    assert config.transcript_tokens + compute_prompt_overhead(TitlingConfig()) <= 8192
    assert config.temporal_tokens
    assert recipe.segmenter
    assert not recipe.generator_start
