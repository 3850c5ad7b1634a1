"""Parses the command line. Each command's flags are derived from its settings class."""

import argparse
import json
import tomllib
from collections.abc import Sequence
from dataclasses import Field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from causalchapter.errors import InputError
from causalchapter_jobs.cli.command_table import COMMANDS, Command
from causalchapter_jobs.cli.setting_groups import get_flag, get_value_type, group_settings, is_reversible

COMMON_FLAG_HELP = {
    "--config": "a TOML file of these settings; flags override it",
    "--json": "print the result, or the error, as one JSON object",
}


def parse_command_line(command_line: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """Returns the command's name and its arguments, which omit the settings that were not given."""
    arguments = vars(build_parser().parse_args(command_line))
    return arguments.pop("command"), arguments


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "causalchapter",
        description="Titled chapters for a whole archive of lectures.",
        epilog="Start with `causalchapter chapter INPUT OUTPUT`. `causalchapter COMMAND --help` lists its settings.",
    )
    parser.add_argument("--version", action="version", version=version("causalchapter"))
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for command in COMMANDS:
        subparser = subparsers.add_parser(
            command.name,
            help=command.description,
            description=command.description,
            usage=command.usage,
            allow_abbrev=False,
        )
        _add_arguments(subparser, command)
    return parser


def _add_arguments(parser: argparse.ArgumentParser, command: Command) -> None:
    for name, help_text in command.arguments.items():
        nargs: Any = "?" if command.has_optional_arguments else None
        parser.add_argument(name, metavar=name.upper(), nargs=nargs, help=help_text)
    if command.takes_config_file:
        parser.add_argument("--config", metavar="FILE", help=COMMON_FLAG_HELP["--config"])
    parser.add_argument("--json", action="store_true", help=COMMON_FLAG_HELP["--json"])
    for title, fields in group_settings(command).items():
        group = parser.add_argument_group(title)
        for field in fields:
            help_text = field.metadata["description"].replace("%", "%%")
            if field.default is not None and field.type is not bool:
                help_text += f" (default: {field.default})"
            group.add_argument(get_flag(field), default=argparse.SUPPRESS, help=help_text, **get_flag_options(field))


def get_flag_options(field: Field[Any]) -> dict[str, Any]:
    value_type = get_value_type(field)
    if value_type is bool:
        return {"action": argparse.BooleanOptionalAction if is_reversible(field) else "store_true"}
    if value_type in (int, float):
        return {"metavar": "N"}
    if get_origin(value_type) is Literal:
        return {"choices": get_args(value_type)}
    if get_origin(value_type) is dict:
        return {"type": json.loads, "metavar": "JSON"}
    if get_origin(value_type) is list:
        return {"nargs": "+", "metavar": "TEXT"}
    return {"metavar": field.name.split("_")[-1].upper()}


def read_config_file(path: str) -> dict[str, Any]:
    from causalchapter.text.decoding import decode_lines

    try:
        values = tomllib.loads("\n".join(decode_lines(Path(path).read_bytes())))
    except (tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"{path}: {error}") from error
    return {name.lower().replace("-", "_"): value for name, value in values.items()}
