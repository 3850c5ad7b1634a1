"""The title generator's files in a model directory: `generator.json`, a peft adapter and the soft token weights."""

from dataclasses import dataclass, field

from causalchapter.errors import InputError
from causalchapter.store.model_directory import GENERATOR_HEADER, ModelArtifact, open_artifact, open_model_directory

#: vLLM rejects an adapter that contains weights other than LoRA's, so the projections have a separate file.
SOFT_TOKENS_FILE = "soft_tokens.safetensors"


@dataclass(frozen=True, kw_only=True)
class GeneratorConfig:
    llm: str
    transcript_tokens: int
    #: The languages of the training data. Titles in other languages use the base model.
    languages: list[str] = field(default_factory=lambda: ["en"])
    rank: int = 16
    alpha: int = 32
    #: The number of top layers that have LoRA. None means all layers.
    lora_layers: int | None = None
    #: Whether the training prompts included the chapter's time span.
    temporal: bool = True
    #: The numbers of soft tokens for a chapter's frames, and for the state of the segmenter in the same directory.
    visual_tokens: int = 0
    temporal_tokens: int = 0
    #: The encoder of the visual soft tokens. See `settings.AdapterConfig`.
    visual_encoder: str = "pooled"
    ctrm_parts: str = "both"
    ctrm_mask: str = "none"

    @property
    def has_soft_tokens(self) -> bool:
        return self.visual_tokens + self.temporal_tokens > 0


def open_generator(model: str, llm: str | None = None) -> ModelArtifact[GeneratorConfig] | None:
    artifact = open_artifact(open_model_directory(model), GENERATOR_HEADER, GeneratorConfig)
    if artifact and llm and llm != artifact.config.llm:
        raise InputError(
            f"{model} was trained on {artifact.config.llm}, not on {llm}; drop --llm, or pass --no-adapter"
        )
    return artifact
