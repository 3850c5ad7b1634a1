"""The download job: fills the model cache, for machines that have no network."""

from pathlib import Path
from typing import Any

from causalchapter.settings import MINILM, ChapterSettings
from causalchapter.store.hub import download_model
from causalchapter_actors.full_disk import convert_full_disk_errors
from causalchapter_jobs.cluster.runtime import Runtime
from causalchapter_jobs.config import (
    ASSUMED_GPU_BYTES,
    apply_defaults,
    get_hardware_defaults,
    get_local_gpu_bytes,
    list_hub_models,
    validate_settings,
)


def download(**overrides: Any) -> dict[str, Path]:
    """Download the models that `chapter` needs with these ChapterSettings. Returns each model's directory.

    `gpus` selects the default models: those for a GPU if it is positive, and those for a CPU if it is 0.
    Without it, this machine's hardware decides.
    """
    user_settings = validate_settings(ChapterSettings, overrides)
    with Runtime(), convert_full_disk_errors():
        gpu_bytes = 0 if user_settings.gpus == 0 else get_local_gpu_bytes()
        if user_settings.gpus and not gpu_bytes:
            gpu_bytes = ASSUMED_GPU_BYTES
        settings, models = apply_defaults(user_settings, get_hardware_defaults(gpu_bytes))
        # `search` and `review` use MiniLM, whichever text model the segmenter has.
        names = [*list_hub_models(settings, models, has_recordings=True, has_speech=True), MINILM]
        return {name: download_model(name) for name in dict.fromkeys(names)}
