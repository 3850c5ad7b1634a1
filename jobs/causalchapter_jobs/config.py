"""Validates a user's settings, and applies the defaults that depend on the hardware."""

from dataclasses import fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import langcodes
from pydantic import TypeAdapter, ValidationError

from causalchapter.errors import InputError
from causalchapter.model_selection import ModelSelection, select_models
from causalchapter.records.frame_features import FRAME_MODEL
from causalchapter.settings import MINILM, ChapterSettings
from causalchapter.store.model_directory import SHIPPED_MODEL

GPU_DEFAULTS: dict[str, Any] = {
    "llm": "Qwen/Qwen2.5-7B-Instruct",
    "speech_model": "openai/whisper-large-v3-turbo",
    "transcript_tokens": 7168,
}
CPU_DEFAULTS: dict[str, Any] = {
    "llm": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "speech_model": "openai/whisper-base",
    "transcript_tokens": 512,
}
#: A card's minimum memory, largest first. Each holds its LLM beside the other stages, as `llm/memory_plan.py` plans.
DEFAULTS_BY_GPU_BYTES = (
    (int(21.95 * 2**30), GPU_DEFAULTS),
    (14 * 2**30, GPU_DEFAULTS | {"llm": "HuggingFaceTB/SmolLM3-3B"}),
)
#: The size that is assumed for a card that cannot be inspected.
ASSUMED_GPU_BYTES = 24 * 2**30
#: Each of these is either a model's name or its directory.
MODEL_SETTINGS = ("model", "llm", "speech_model", "text_model", "start", "judge")


def get_hardware_defaults(gpu_bytes: int) -> dict[str, Any]:
    """`gpu_bytes` is the memory of the smallest card, or 0 if there is none."""
    return next((defaults for min_bytes, defaults in DEFAULTS_BY_GPU_BYTES if gpu_bytes >= min_bytes), CPU_DEFAULTS)


def get_local_gpu_bytes() -> int:
    from causalchapter.nn.device import get_gpu_bytes

    return get_gpu_bytes()


def apply_defaults(user_settings: ChapterSettings, defaults: dict[str, Any]) -> tuple[ChapterSettings, ModelSelection]:
    """A generator that the user trained overrides the defaults of `llm` and `transcript_tokens`."""
    models = select_models(user_settings, user_settings.llm, defaults["llm"])
    generator = models.generator
    if generator and generator.uri != SHIPPED_MODEL:
        defaults = defaults | {"llm": generator.config.llm, "transcript_tokens": generator.config.transcript_tokens}
    unset_values = {name: value for name, value in defaults.items() if getattr(user_settings, name) is None}
    return replace(user_settings, **unset_values), models


def validate_settings[T](settings_class: type[T], values: dict[str, Any]) -> T:
    known_names = [field.name for field in fields(settings_class)]  # type: ignore[arg-type]
    for name in values:
        if name not in known_names:
            matches = get_close_matches(name, known_names, n=1)
            hint = f"; did you mean {matches[0]}?" if matches else ""
            raise InputError(f"unknown setting {name}{hint}")
    values = {name: _make_path_absolute(name, value) for name, value in values.items()}
    try:
        settings = TypeAdapter(settings_class).validate_python(values)
    except ValidationError as error:
        messages = (f"{detail['loc'][0]} = {detail['input']!r}: {detail['msg'].lower()}" for detail in error.errors())
        raise InputError("; ".join(messages)) from None
    language = values.get("language")
    if language and not langcodes.tag_is_valid(language):
        raise InputError(f"language = {language!r}: expected a code such as en, de or pt-BR")
    return settings


def _make_path_absolute(name: str, value: Any) -> Any:
    """Workers may have another working directory. Returns a path as a string, and any other `value` unchanged."""
    is_model_directory = name in MODEL_SETTINGS and isinstance(value, str) and Path(value).expanduser().is_dir()
    if is_model_directory or isinstance(value, Path):
        return str(Path(value).expanduser().absolute())
    return value


def list_hub_models(
    settings: ChapterSettings, models: ModelSelection, has_recordings: bool, has_speech: bool
) -> list[str]:
    """The pretrained models that a run with these completed `settings` loads."""
    names = [
        models.segmenter.config.text_model,
        FRAME_MODEL if has_recordings and settings.frames != "none" else None,
        settings.speech_model if has_speech else None,
        settings.llm if settings.titles and not settings.llm_url else None,
        MINILM if settings.titles and settings.support == "embedding" else None,
    ]
    return [name for name in names if name]
