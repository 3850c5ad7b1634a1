"""The recipe: every setting that determines a training run's result, resolved against the initial models."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Any

from causalchapter.errors import InputError
from causalchapter.llm.config import GeneratorConfig, open_generator
from causalchapter.model_selection import is_non_commercial, require_commercial_licence
from causalchapter.records.examples import LectureExample
from causalchapter.segmenter.config import SegmenterConfig
from causalchapter.settings import (
    AdapterConfig,
    ArchitectureConfig,
    OptimizerConfig,
    PrecisionConfig,
    TrainSettings,
    extract_config,
)
from causalchapter.store.model_directory import (
    SEGMENTER_HEADER,
    SHIPPED_MODEL,
    ModelArtifact,
    open_artifact,
    open_model_directory,
)
from causalchapter.training.splitting import DatasetSplit, split_examples, split_off_validation

DEFAULT_VISUAL_TOKENS = 4
#: The generator's config lists a language as trained if it has at least this fraction of the lectures.
MIN_LANGUAGE_FRACTION = 0.02
#: Fine-tuning on fewer lectures trains only the segmenter's head, unless `freeze_encoder` is set.
MIN_ENCODER_LECTURES = 200
#: The settings that must equal those of the initial model, because its weights depend on them.
FIXED_SETTINGS = ("text_model", "layers", "llm", "rank", "alpha", "lora_layers")


@dataclass(frozen=True)
class Recipe:
    #: None if that model is not trained.
    segmenter: SegmenterConfig | None
    generator: GeneratorConfig | None
    optimising: OptimizerConfig
    seed: int = 0
    precision: PrecisionConfig = PrecisionConfig()  # noqa: RUF009
    #: The URI of the initial weights, or None to train from scratch.
    segmenter_start: str | None = None
    generator_start: str | None = None
    #: The user set `short_threshold`, so calibration must not change it.
    keep_short_threshold: bool = False


@dataclass(frozen=True)
class InitialModels:
    """The stored models whose weights initialize training."""

    segmenter: ModelArtifact[SegmenterConfig] | None
    generator: ModelArtifact[GeneratorConfig] | None

    @property
    def artifacts(self) -> list[ModelArtifact[Any]]:
        return [artifact for artifact in (self.segmenter, self.generator) if artifact]


def open_initial_models(settings: TrainSettings, default_llm: str) -> InitialModels:
    start = settings.start or ("scratch" if settings.commercial else SHIPPED_MODEL)
    if start == "scratch":
        return InitialModels(None, None)
    filesystem = open_model_directory(start)
    segmenter = open_artifact(filesystem, SEGMENTER_HEADER, SegmenterConfig)
    generator = open_generator(start)
    if not (segmenter or generator):
        raise InputError(f"{filesystem.uri} is not a model directory")
    if start == SHIPPED_MODEL and generator:
        # An incompatible shipped adapter is skipped, whereas one that the user named is an error.
        resolved_settings = replace(settings, llm=settings.llm or default_llm)
        if _find_incompatible_setting(generator.config, resolved_settings):
            generator = None
    initial_models = InitialModels(
        segmenter=segmenter if settings.part != "generator" else None,
        generator=generator if settings.part != "segmenter" else None,
    )
    for artifact in initial_models.artifacts:
        check_initial_model(artifact, settings)
    return initial_models


def check_initial_model(artifact: ModelArtifact[Any], settings: TrainSettings) -> None:
    """Raise InputError if the architecture or the license of `artifact` conflicts with `settings`."""
    if name := _find_incompatible_setting(artifact.config, settings):
        raise InputError(
            f"--{name.replace('_', '-')} {getattr(settings, name)} needs --start scratch: "
            f"{artifact.uri} has {name}={getattr(artifact.config, name)}"
        )
    if settings.commercial:
        require_commercial_licence(artifact)
    if settings.licence and is_non_commercial(artifact.licence) and not is_non_commercial(settings.licence):
        raise InputError(f"a model trained from {artifact.uri} stays under {artifact.licence}; pass --commercial")


def _find_incompatible_setting(config: object, settings: TrainSettings) -> str | None:
    """Return the first of FIXED_SETTINGS that is set and differs from `config`."""
    for name in FIXED_SETTINGS:
        if hasattr(config, name) and getattr(settings, name) not in (None, getattr(config, name)):
            return name
    return None


def plan_training(
    settings: TrainSettings, initial_models: InitialModels, examples: list[LectureExample], defaults: dict[str, Any]
) -> tuple[Recipe, DatasetSplit[LectureExample]]:
    """With `held_out` of 0, every lecture is trained on, so there is no validation either."""
    split = split_examples(examples, settings.held_out, settings.seed)
    recipe = make_recipe(settings, initial_models, split.train, defaults)
    if not recipe.segmenter:
        split = replace(split, train=[example for example in split.train if example.get_target_indices()])
    return recipe, split_off_validation(split, settings.seed) if settings.held_out else split


def make_recipe(
    settings: TrainSettings, initial_models: InitialModels, examples: list[LectureExample], defaults: dict[str, Any]
) -> Recipe:
    if settings.modalities in ("frames", "both") and not _has_frames(examples):
        raise InputError(f"--modalities {settings.modalities} needs lectures with video, and there are none")
    segmenter = None
    if settings.part != "generator":
        segmenter = _build_segmenter_config(settings, initial_models.segmenter, examples)
    generator = None
    if settings.part != "segmenter":
        generator = _build_generator_config(settings, initial_models.generator, examples, defaults)
    if settings.freeze_encoder is None:
        has_little_data = len(examples) < MIN_ENCODER_LECTURES
        settings = replace(settings, freeze_encoder=bool(initial_models.segmenter) and has_little_data)
    return Recipe(
        segmenter=segmenter,
        generator=generator,
        optimising=extract_config(settings, OptimizerConfig),
        seed=settings.seed,
        precision=extract_config(settings, PrecisionConfig),
        segmenter_start=initial_models.segmenter.uri if initial_models.segmenter else None,
        generator_start=initial_models.generator.uri if initial_models.generator else None,
        keep_short_threshold=settings.short_threshold is not None,
    )


def _build_segmenter_config(
    settings: TrainSettings, initial_model: ModelArtifact[SegmenterConfig] | None, examples: list[LectureExample]
) -> SegmenterConfig:
    if not any(example.boundaries for example in examples):
        raise InputError("no lecture has both speech and more than one chapter")
    config = initial_model.config if initial_model else SegmenterConfig()
    if _has_frames(examples):
        config = replace(config, modalities="both")
    return replace(config, **get_overrides(settings, ArchitectureConfig))


def _build_generator_config(
    settings: TrainSettings,
    initial_model: ModelArtifact[GeneratorConfig] | None,
    examples: list[LectureExample],
    defaults: dict[str, Any],
) -> GeneratorConfig:
    lecture_counts = Counter(example.language or "en" for example in examples if example.get_target_indices())
    if not lecture_counts:
        raise InputError("no target is left: no chapter has both a title and speech")
    min_lecture_count = MIN_LANGUAGE_FRACTION * lecture_counts.total()
    languages = {language for language, count in lecture_counts.items() if count >= min_lecture_count}

    if initial_model:
        config = initial_model.config
    else:
        llm = settings.llm or defaults["llm"]
        config = GeneratorConfig(llm=llm, transcript_tokens=defaults["transcript_tokens"], languages=[])
    config = replace(config, **get_overrides(settings, AdapterConfig))

    if not _has_frames(examples):
        visual_tokens = 0
    elif settings.visual_tokens is None:
        visual_tokens = config.visual_tokens or DEFAULT_VISUAL_TOKENS
    else:
        visual_tokens = settings.visual_tokens
    return replace(
        config,
        transcript_tokens=settings.transcript_tokens or config.transcript_tokens,
        languages=sorted(languages.union(config.languages)),
        temporal=settings.temporal,
        visual_tokens=visual_tokens,
        # The temporal token projects the segmenter's state, so it is valid only if both are trained together.
        temporal_tokens=int(settings.temporal and settings.part == "both"),
    )


def _has_frames(examples: list[LectureExample]) -> bool:
    return any(example.frames for example in examples)


def get_overrides(settings: TrainSettings, config_type: type) -> dict[str, Any]:
    """Return the fields of `config_type` that are not None in `settings`."""
    return {name: value for name, value in asdict(extract_config(settings, config_type)).items() if value is not None}
