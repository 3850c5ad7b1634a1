"""The captioner's files in a model directory: `captioner.json`, and the same weight files as a title generator."""

from causalchapter.errors import InputError
from causalchapter.llm.config import GeneratorConfig
from causalchapter.store.model_directory import CAPTIONER_HEADER, ModelArtifact, open_artifact, open_model_directory

TRAINING_HINT = (
    "Train one with `causalchapter train CLIPS MODEL_DIR --part captioner`, and name it with --model MODEL_DIR"
)


def open_captioner(model: str | None) -> ModelArtifact[GeneratorConfig]:
    if not model:
        raise InputError(f"no captioner is shipped. {TRAINING_HINT}")
    artifact = open_artifact(open_model_directory(model), CAPTIONER_HEADER, GeneratorConfig)
    if artifact is None:
        raise InputError(f"{model} holds no captioner. {TRAINING_HINT}")
    return artifact
