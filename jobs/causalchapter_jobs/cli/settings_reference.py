"""Prints `docs/settings.md`, from the definitions of the settings."""

import re
from dataclasses import Field
from typing import Any

from causalchapter.settings import ChapterSettings
from causalchapter.store.schemas import REMEMBERED_SETTINGS
from causalchapter_jobs.cli.command_table import COMMANDS, Command
from causalchapter_jobs.cli.parser import COMMON_FLAG_HELP, get_flag_options
from causalchapter_jobs.cli.setting_groups import get_flag, get_value_type, group_settings, is_reversible

REGENERATION_COMMAND = "python -m causalchapter_jobs.cli.settings_reference > docs/settings.md"
INTRODUCTION = f"""<!-- Generated from causalchapter/settings.py by: {REGENERATION_COMMAND} -->
# Settings

Give a setting as a flag (`--min-length 60`), as a keyword in Python (`min_length=60`), or in a TOML file
(`min_length = 60`). An unknown setting is an error. OUTPUT [remembers](reruns.md#remembered-settings) the settings of
`chapter` that are marked with †. Every command takes `--json`, and all but `status` take `--config`.

| Flag | Meaning |
|---|---|"""
BOUND_PHRASES = {"gt": "above {}", "ge": "at least {}", "lt": "below {}", "le": "at most {}", "max_length": "up to {}"}
DEFAULT_PATTERN = re.compile(r" \(default: (.*)\)$")
FLAG_PATTERN = re.compile(r"(?<![\w`-])--[a-z][a-z-]*")


def render_reference() -> str:
    lines = [INTRODUCTION, *(_render_row(f"`{flag}`", _render_text(text)) for flag, text in COMMON_FLAG_HELP.items())]
    for command in COMMANDS:
        lines += ["", f"## {command.name}", "", f"`{command.usage}`: {command.description}.", ""]
        lines += _render_command(command)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip() + "\n"


def _render_command(command: Command) -> list[str]:
    lines = [f"- {name.upper()} is {help_text}." for name, help_text in command.arguments.items()]
    if command.settings_class is ChapterSettings and command.name != "chapter":
        return [*lines, "", "It takes the settings of [`chapter`](#chapter)."]
    for title, fields in group_settings(command).items():
        lines += ["", _render_row(title.capitalize(), "Values", "Default", "Meaning"), "|---|---|---|---|"]
        lines += [
            _render_setting(field, command.name == "chapter" and field.name in REMEMBERED_SETTINGS) for field in fields
        ]
    return lines


def _render_setting(field: Field[Any], is_remembered: bool) -> str:
    flag = get_flag(field)
    flags = f"`{flag}`, `--no-{flag[2:]}`" if is_reversible(field) else f"`{flag}`"
    description = field.metadata["description"]
    if field.default is None:
        match = DEFAULT_PATTERN.search(description)
        default = _render_text(match[1]) if match else ""
        description = DEFAULT_PATTERN.sub("", description)
    elif field.type is bool:
        default = "on" if field.default else "off"
    else:
        default = f"`{field.default}`"
    return _render_row(
        f"{flags} †" if is_remembered else flags, _render_values(field), default, _render_text(description)
    )


def _render_values(field: Field[Any]) -> str:
    options = get_flag_options(field)
    if "choices" in options:
        return ", ".join(f"`{choice}`" for choice in options["choices"])
    if "action" in options:
        return ""
    kind = {int: "integer", float: "number", str: "text"}.get(
        get_value_type(field), "list" if "nargs" in options else "JSON"
    )
    bounds = [
        phrase.format(f"{field.metadata[key]:,g}") for key, phrase in BOUND_PHRASES.items() if key in field.metadata
    ]
    return ", ".join([kind, *bounds])


def _render_text(text: str) -> str:
    return FLAG_PATTERN.sub(r"`\g<0>`", text) if "`" not in text else text


def _render_row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    print(render_reference(), end="")
