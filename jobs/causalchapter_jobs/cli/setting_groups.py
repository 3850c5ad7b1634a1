"""Arranges a command's settings under headings, for `--help` and `docs/settings.md`."""

from dataclasses import Field, fields
from types import UnionType
from typing import Any, Union, get_args, get_origin

from causalchapter import settings
from causalchapter_jobs.cli.command_table import Command

COMMON_TITLE = "common settings"
OTHER_TITLE = "other settings"
#: In the order of display. A member is a setting's name, or a class for the settings that it declares. Names win.
GROUP_MEMBERS: dict[str, tuple[type | str, ...]] = {
    "reading the input": (settings.SpeechConfig, settings.IngestConfig),
    "boundaries": (settings.SegmentationConfig, settings.ExistingChaptersConfig),
    "titles": (settings.PromptConfig, settings.TitlingConfig),
    "models": (settings.WeightsConfig, settings.LicensingConfig, "licence"),
    "reruns": (settings.JobConfig, "reset", "dry_run", "write_manifest"),
    "hardware and speed": (
        settings.ClusterConfig,
        settings.EngineConfig,
        settings.PrecisionConfig,
        settings.TimeoutConfig,
        *("llm_concurrency", "workers", "checkpoint_seconds"),
    ),
    "the titling method": ("temporal", "context", "support", "candidates", "rewrite_margin", "top_k"),
    "the optimizer": (settings.OptimizerConfig, "seed", "preset", "freeze_encoder"),
    "the segmenter's architecture": (settings.ArchitectureConfig,),
    "the generator's adapter": (settings.AdapterConfig,),
    "a captioner's schedule": (settings.CaptionScheduleConfig,),
}
GROUP_TITLES = {member: title for title, members in GROUP_MEMBERS.items() for member in members}
#: These are off or unset by default, but OUTPUT remembers them or the job may turn them on, so each has a --no- form.
REVERSIBLE_FLAGS = ("commercial", "summaries", "keep_existing", "keep_times", "outline", "freeze_encoder")


def group_settings(command: Command) -> dict[str, list[Field[Any]]]:
    """By title, in the order of display."""
    fields_by_name = {field.name: field for field in fields(command.settings_class)}
    if not command.common_settings:
        return {"settings": list(fields_by_name.values())}
    groups = {COMMON_TITLE: [fields_by_name.pop(name) for name in command.common_settings]}
    groups |= {title: [] for title in (*GROUP_MEMBERS, OTHER_TITLE)}
    for name, field in fields_by_name.items():
        declaring_class = next(base for base in command.settings_class.__mro__ if name in vars(base))
        groups[GROUP_TITLES.get(name) or GROUP_TITLES.get(declaring_class, OTHER_TITLE)].append(field)
    return {title: members for title, members in groups.items() if members}


def get_flag(field: Field[Any]) -> str:
    return f"--{field.name.replace('_', '-')}"


def get_value_type(field: Field[Any]) -> Any:
    """The field's type without `| None`."""
    return get_args(field.type)[0] if get_origin(field.type) in (Union, UnionType) else field.type


def is_reversible(field: Field[Any]) -> bool:
    return get_value_type(field) is bool and bool(field.default or field.name in REVERSIBLE_FLAGS)
