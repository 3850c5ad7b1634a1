"""Builds a Titler from settings."""

from transformers import AutoTokenizer

from causalchapter.llm.config import open_generator
from causalchapter.llm.loading import load_engine, load_soft_tokens
from causalchapter.llm.local_model import MAX_CONTEXT_LENGTH
from causalchapter.settings import EngineConfig, TitlingConfig
from causalchapter.store.hub import require_model
from causalchapter.titling.prompts import PromptBuilder
from causalchapter.titling.titler import AdapterState, Titler, compute_prompt_overhead


def load_titler(settings: TitlingConfig, engine_config: EngineConfig, generator_uri: str | None = None) -> Titler:
    """`generator_uri` is a model directory that contains a title generator."""
    assert settings.llm
    assert settings.transcript_tokens
    require_model(settings.llm)
    artifact = open_generator(generator_uri, settings.llm) if generator_uri else None
    adapter_state = AdapterState(artifact.config, load_soft_tokens(artifact)) if artifact else None
    tuned_languages = artifact.config.languages if artifact else ()
    prompts = PromptBuilder(AutoTokenizer.from_pretrained(settings.llm), settings.title_tokens, tuned_languages)
    context_length = settings.transcript_tokens + compute_prompt_overhead(settings)
    if settings.outline:
        context_length = max(context_length, MAX_CONTEXT_LENGTH)
    engine = load_engine(settings.llm, engine_config, context_length, artifact, uses_schemas=bool(settings.outline))
    return Titler(engine, prompts, settings, adapter_state)
