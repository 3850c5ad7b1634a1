"""Combines a run's flags with the settings that its OUTPUT remembers."""

import json
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from causalchapter.errors import InputError
from causalchapter.ingest.glossary import read_glossary
from causalchapter.llm.config import open_generator
from causalchapter.model_selection import ModelSelection
from causalchapter.records.report import Report
from causalchapter.settings import ChapterSettings
from causalchapter.store.header import OutputHeader
from causalchapter.store.model_directory import SHIPPED_MODEL, UNTRAINED_MODEL
from causalchapter.store.policy import ChapterPolicy
from causalchapter.store.schemas import GRANULARITY_KEYS, REMEMBERED_SETTINGS, SHIPPED_MODEL_IDENTITIES
from causalchapter_jobs.config import (
    CPU_DEFAULTS,
    GPU_DEFAULTS,
    apply_defaults,
    get_hardware_defaults,
    validate_settings,
)

#: A key of the header's defaults. The results were made with a trained model whose directory they do not record.
UNKNOWN_MODEL_KEY = "unknown_model"
#: A result records these as they are, besides the keys that are compared.
WEIGHT_SETTINGS = {"model": "model_directory", "commercial": "commercial", "adapter": "adapter"}
#: A batch waits for its slowest response, so it holds several times as many lectures as are sent at once.
SERVER_BATCH_FACTOR = 4
PLAIN_SETTINGS = [name for name, keys in REMEMBERED_SETTINGS.items() if keys == (name,)]


@dataclass(frozen=True)
class ResolvedSettings:
    settings: ChapterSettings
    models: ModelSelection
    policy: ChapterPolicy
    #: What OUTPUT remembers after this run.
    header: OutputHeader
    #: The settings that the user has given, now or in an earlier run. The glossary is represented by its size.
    requested: dict[str, Any]


def resolve_settings(
    given: dict[str, Any],
    header: OutputHeader | None,
    results: list[Report],
    is_single_lecture: bool,
    get_gpu_bytes: Callable[[], int],
) -> ResolvedSettings:
    """Flags override remembered settings, which override defaults. `get_gpu_bytes` is called only for a new one."""
    user_settings = validate_settings(ChapterSettings, given)
    reset_names = _parse_reset_names(user_settings.reset or [])
    flags = _collect_flags(user_settings, given, reset_names)
    defaults = dict(header.defaults) if header else {}
    if header is None or header.settings is None:
        defaults |= _infer_settings(results)
    defaults = {name: value for name, value in defaults.items() if name not in reset_names}
    if not defaults.keys() >= CPU_DEFAULTS.keys():
        defaults = get_hardware_defaults(get_gpu_bytes()) | defaults

    remembered = (header.settings if header else None) or {}
    requested = {name: value for name, value in (remembered | flags).items() if name in REMEMBERED_SETTINGS}
    glossary = tuple(requested.pop("glossary", None) or ())
    inferred = {name: value for name, value in defaults.items() if name in REMEMBERED_SETTINGS.keys() - CPU_DEFAULTS}
    if "llm_url" in inferred and "llm_url" not in requested:
        inferred["llm"] = defaults["llm"]
    merged = replace(user_settings, **(inferred | requested))
    if merged.llm_url:
        merged = _apply_server_defaults(merged)
    settings, models = apply_defaults(merged, {name: defaults[name] for name in CPU_DEFAULTS})

    # One lecture's flags stay with that lecture. Only the first run's models also become the OUTPUT's.
    own_names = {name for name in flags if is_single_lecture and (results or name in GRANULARITY_KEYS)}
    recompute_id = None
    if settings.recompute:
        recompute_id = (header and header.recompute_id) or uuid.uuid4().hex[:12]
    shipped_identities = {
        artifact.identity
        for artifact in (models.segmenter, models.generator)
        if artifact and artifact.uri == SHIPPED_MODEL
    }
    policy = ChapterPolicy(
        values=_list_recorded_values(settings, models),
        requested_keys=_get_keys(set(requested)),
        single_file_keys=_get_keys(own_names - reset_names),
        reset_keys=_get_keys(reset_names),
        recompute_id=recompute_id,
        shipped_identities=SHIPPED_MODEL_IDENTITIES | shipped_identities,
        glossary=glossary,
        adds_slides=bool(requested.get("slide_text")),
    )
    if glossary:
        requested["glossary"] = f"{len(glossary):,} terms"
    new_settings = remembered | {name: value for name, value in flags.items() if name not in own_names}
    return ResolvedSettings(
        settings, models, policy, OutputHeader("chapter", defaults, new_settings, recompute_id), requested
    )


def _apply_server_defaults(settings: ChapterSettings) -> ChapterSettings:
    url = urlsplit(settings.llm_url or "")
    if url.scheme not in ("http", "https") or not url.hostname or url.username or url.password or url.query:
        # The URL is not repeated, because it may hold a key.
        raise InputError(
            "--llm-url: expected an address such as https://host/v1, with no user, password or query; "
            "the key goes in the variable CAUSALCHAPTER_LLM_API_KEY"
        )
    if not settings.llm:
        raise InputError("--llm-url needs --llm, with the name under which the server knows its model")
    if settings.context == "llm" or settings.support != "kl":
        raise InputError(
            "--context llm and --support need a local LLM; a server takes --context previous or similarity"
        )
    return replace(
        settings,
        adapter=False,
        outline=settings.outline is not False,
        transcript_tokens=settings.transcript_tokens or GPU_DEFAULTS["transcript_tokens"],
        batch_videos=settings.batch_videos or SERVER_BATCH_FACTOR * settings.llm_concurrency,
    )


def _parse_reset_names(names: list[str]) -> set[str]:
    names = [name.replace("-", "_") for name in names]
    for name in names:
        if name not in REMEMBERED_SETTINGS:
            raise InputError(f"--reset {name}: expected one of {', '.join(sorted(REMEMBERED_SETTINGS))}")
    return set(names)


def _collect_flags(user_settings: ChapterSettings, given: dict[str, Any], reset_names: set[str]) -> dict[str, Any]:
    """The remembered settings that this run sets, and those whose earlier values would contradict them."""
    flags = {name: getattr(user_settings, name) for name in REMEMBERED_SETTINGS if given.get(name) is not None}
    if "glossary" in flags:  # OUTPUT remembers the terms, because a later run may not have the file.
        flags["glossary"] = list(read_glossary(flags["glossary"]))
    reset_names = set(reset_names)
    if flags.get("keep_existing") or flags.get("keep_times"):
        reset_names |= {"keep_existing", "keep_times"}
    model = flags.get("model")
    if model not in (None, SHIPPED_MODEL, UNTRAINED_MODEL) and open_generator(model):
        reset_names |= {"llm", "llm_url", "transcript_tokens"}  # A trained generator has its own LLM.
    if "llm_url" in reset_names:
        reset_names |= {"llm"}  # The name was the server's.
    return {name: getattr(ChapterSettings(), name) for name in sorted(reset_names)} | flags


def _get_keys(names: set[str]) -> frozenset[str]:
    return frozenset(key for name in names for key in REMEMBERED_SETTINGS[name])


def _list_recorded_values(settings: ChapterSettings, models: ModelSelection) -> dict[str, Any]:
    keep = "all" if settings.keep_existing else ""
    return {
        **{name: getattr(settings, name) for name in PLAIN_SETTINGS},
        **{key: getattr(settings, name) for name, key in WEIGHT_SETTINGS.items()},
        "model": models.segmenter.identity,
        "generator": models.generator.identity if models.generator else None,
        "keep": "times" if settings.keep_times else keep,
        "titles": settings.titles,
        "slide_text": settings.slide_text,
        "outline": bool(settings.outline),
        "llm_url": settings.llm_url,
    }


def _infer_settings(results: list[Report]) -> dict[str, Any]:
    """The commonest values among `results`, for an OUTPUT of the first release or one that has lost its header."""
    counters = defaultdict[str, Counter[str]](Counter)
    for result in results:
        stored = result.parsed_settings
        for key in stored.keys() - stored.get("own_settings", {}).keys():
            counters[key][json.dumps(stored[key])] += 1
    stored = {key: json.loads(counter.most_common(1)[0][0]) for key, counter in counters.items()}

    values = {name: stored[name] for name in (*PLAIN_SETTINGS, "llm_url", "slide_text") if name in stored}
    values["outline"] = stored.get("outline") if stored.get("llm_url") else stored.get("outline") or None
    values |= {"keep_existing": stored.get("keep") == "all", "keep_times": stored.get("keep") == "times"}
    if "model_directory" in stored:
        values |= {name: stored[key] for name, key in WEIGHT_SETTINGS.items()}
    elif stored:
        values |= _infer_legacy_weights(stored)
    default_settings = ChapterSettings()
    return {name: value for name, value in values.items() if value != getattr(default_settings, name, None)}


def _infer_legacy_weights(stored: dict[str, Any]) -> dict[str, Any]:
    identities = {stored.get("model"), stored.get("generator")} - {None, UNTRAINED_MODEL}
    if not identities <= SHIPPED_MODEL_IDENTITIES:
        return {UNKNOWN_MODEL_KEY: True}
    if stored.get("model") == UNTRAINED_MODEL:
        return {"commercial": True}
    has_refused_adapter = stored.get("llm") == CPU_DEFAULTS["llm"] and stored.get("generator") is None
    return {"adapter": not has_refused_adapter}
