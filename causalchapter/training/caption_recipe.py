"""The captioner's recipe: every setting that determines a training run's result."""

from dataclasses import dataclass, replace

from causalchapter.captioning.config import open_captioner
from causalchapter.errors import InputError
from causalchapter.llm.config import GeneratorConfig
from causalchapter.settings import (
    AdapterConfig,
    CaptionScheduleConfig,
    OptimizerConfig,
    PrecisionConfig,
    TrainSettings,
    extract_config,
)
from causalchapter.store.model_directory import ModelArtifact
from causalchapter.training.recipe import DEFAULT_VISUAL_TOKENS, check_initial_model, get_overrides


@dataclass(frozen=True)
class CaptionRecipe:
    config: GeneratorConfig
    optimising: OptimizerConfig
    staging: CaptionScheduleConfig
    seed: int = 0
    precision: PrecisionConfig = PrecisionConfig()  # noqa: RUF009
    start: str | None = None


def open_initial_captioner(settings: TrainSettings) -> ModelArtifact[GeneratorConfig] | None:
    if settings.pretraining + settings.alignment > 1:
        raise InputError(
            f"--pretraining {settings.pretraining} and --alignment {settings.alignment} are fractions of the steps, "
            "and add up to more than 1"
        )
    if settings.visual_tokens == 0:
        raise InputError("a captioner needs --visual-tokens of 1 or more")
    if settings.start in (None, "scratch"):
        return None
    initial_model = open_captioner(settings.start)
    check_initial_model(initial_model, settings)
    return initial_model


def make_caption_recipe(
    settings: TrainSettings, initial_model: ModelArtifact[GeneratorConfig] | None, default_llm: str
) -> CaptionRecipe:
    if initial_model:
        config = initial_model.config
    else:
        config = GeneratorConfig(
            llm=settings.llm or default_llm,
            transcript_tokens=0,
            visual_encoder="ctrm",
            visual_tokens=DEFAULT_VISUAL_TOKENS,
        )
    return CaptionRecipe(
        config=replace(config, **get_overrides(settings, AdapterConfig)),
        optimising=extract_config(settings, OptimizerConfig),
        staging=extract_config(settings, CaptionScheduleConfig),
        seed=settings.seed,
        precision=extract_config(settings, PrecisionConfig),
        start=initial_model.uri if initial_model else None,
    )
