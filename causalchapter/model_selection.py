"""Selection of the stored segmenter and generator that a job uses."""

from dataclasses import dataclass
from typing import Any

from causalchapter.errors import InputError
from causalchapter.llm.config import GeneratorConfig, open_generator
from causalchapter.segmenter.config import SegmenterConfig, open_segmenter
from causalchapter.settings import WeightsConfig
from causalchapter.store.filesystem import read_if_present
from causalchapter.store.model_directory import (
    SEGMENTER_HEADER,
    SHIPPED_MODEL,
    UNTRAINED_MODEL,
    ModelArtifact,
    open_model_directory,
)


@dataclass(frozen=True)
class ModelSelection:
    segmenter: ModelArtifact[SegmenterConfig]
    generator: ModelArtifact[GeneratorConfig] | None


def select_models(settings: WeightsConfig, llm: str | None, default_llm: str) -> ModelSelection:
    """A model that `settings.model` lacks falls back to the shipped one. `llm` is None unless the user set it."""
    directory = None if settings.model in (UNTRAINED_MODEL, SHIPPED_MODEL) else settings.model
    allows_shipped = not settings.commercial and settings.model != UNTRAINED_MODEL
    segmenter_uri = SHIPPED_MODEL if allows_shipped else UNTRAINED_MODEL
    generator = None
    if directory:
        generator = open_generator(directory, llm if settings.adapter else None)
        if read_if_present(open_model_directory(directory), SEGMENTER_HEADER) is not None:
            segmenter_uri = directory
        elif not generator:
            raise InputError(f"{directory} is not a model directory: it holds neither a segmenter nor a generator")
        elif generator.config.temporal_tokens:
            raise InputError(f"{directory} lacks the segmenter that its generator was trained with")
    if not generator and allows_shipped:
        generator = _open_shipped_generator(llm or default_llm)

    models = ModelSelection(open_segmenter(segmenter_uri), generator if settings.adapter else None)
    if settings.commercial:
        for artifact in (models.segmenter, models.generator):
            if artifact:
                require_commercial_licence(artifact)
    return models


def _open_shipped_generator(llm: str) -> ModelArtifact[GeneratorConfig] | None:
    """Return None unless the shipped adapter was trained on `llm`."""
    generator = open_generator(SHIPPED_MODEL)
    return generator if generator and generator.config.llm == llm else None


def is_non_commercial(licence: str | None) -> bool:
    terms = (licence or "").upper().replace(" ", "-").split("-")
    return "NC" in terms


def require_commercial_licence(artifact: ModelArtifact[Any]) -> None:
    if is_non_commercial(artifact.licence):
        raise InputError(f"--commercial rules out {artifact.uri}, whose licence is {artifact.licence}")
