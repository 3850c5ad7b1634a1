"""The segmenter's files in a model directory: `segmenter.json`, and the trained weights in `segmenter.safetensors`."""

from dataclasses import dataclass

from causalchapter.errors import InputError
from causalchapter.settings import BOUNDARY_THRESHOLD, MINILM
from causalchapter.store.model_directory import (
    SEGMENTER_HEADER,
    SHIPPED_MODEL,
    UNTRAINED_MODEL,
    ModelArtifact,
    open_artifact,
    open_model_directory,
)

SEGMENTER_WEIGHTS_FILE = "segmenter.safetensors"


@dataclass(frozen=True, kw_only=True)
class SegmenterConfig:
    text_model: str = MINILM
    layers: int = 6
    modalities: str = "text"
    cue: str = "lcds"
    window: int = 5
    #: The minimum probability of a boundary in a long video, and in a short one.
    threshold: float = BOUNDARY_THRESHOLD
    short_threshold: float = BOUNDARY_THRESHOLD
    #: Multiplies the probabilities in text without ".", "?" and "!", where a model of English prose is less confident.
    unpunctuated_gain: float = 1.0


def open_segmenter(model: str | None) -> ModelArtifact[SegmenterConfig]:
    """`model` is a directory, an s3:// prefix, "untrained", or None for the shipped model."""
    if model == UNTRAINED_MODEL:
        return ModelArtifact(SegmenterConfig(layers=1, short_threshold=0.1), None, UNTRAINED_MODEL)
    filesystem = open_model_directory(model or SHIPPED_MODEL)
    if artifact := open_artifact(filesystem, SEGMENTER_HEADER, SegmenterConfig):
        return artifact
    raise InputError(f"{filesystem.uri} is not a model directory: it has no {SEGMENTER_HEADER}")
