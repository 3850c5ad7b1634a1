"""The entry point: standard streams, signals and exit statuses."""

import json
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from causalchapter.errors import InputError, StoreError
from causalchapter_jobs.signals import (
    ERROR_STATUS,
    exit_after_stop,
    ignore_stop_signals,
    install_stop_handlers,
    is_command_stopping,
)
from causalchapter_jobs.streams import open_log_stream, open_result_stream

STDOUT_DESCRIPTOR = 1
STDERR_DESCRIPTOR = 2


def main() -> int:
    """Returns 0 on success, 1 if a video failed, and 2 if the job could not run. A stop signal exits with 130."""
    _replace_standard_streams()
    try:
        install_stop_handlers()
        exit_status = run_command(sys.argv[1:])
        ignore_stop_signals()  # The work is complete, so a signal during finalization must not change the status.
    except BaseException as error:
        # A library may have converted the KeyboardInterrupt to another exception.
        if is_command_stopping() or isinstance(error, KeyboardInterrupt):
            exit_after_stop()
        if not isinstance(error, Exception):
            raise
        traceback.print_exc()
        return ERROR_STATUS  # Python's own status would be 1, which means that a video failed.
    if is_command_stopping() and exit_status != 0:  # For `review`, a signal is the normal end.
        exit_after_stop()
    return exit_status


def run_command(command_line: Sequence[str]) -> int:
    """Its imports are slow, so they come after the signal handlers, and `--help` needs only the parser."""
    from causalchapter_jobs.cli.parser import parse_command_line

    command_name, arguments = parse_command_line(command_line)
    try:
        from causalchapter_jobs.cli import handlers

        exit_status = getattr(handlers, f"handle_{command_name}")(**_apply_config_file(command_name, arguments))
        sys.stdout.flush()
    except (InputError, StoreError, OSError) as error:
        print(f"causalchapter: {error}", file=sys.stderr)
        if arguments["json"]:
            with suppress(OSError):
                print(json.dumps({"error": str(error)}), flush=True)
        return ERROR_STATUS
    return exit_status


def _apply_config_file(command_name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Flags override the --config file."""
    from causalchapter_jobs.cli.parser import read_config_file

    flags = {name: value for name, value in arguments.items() if name != "config"}
    if not arguments.get("config"):
        return flags
    if command_name not in ("chapter", "caption"):
        return read_config_file(arguments["config"]) | flags
    from causalchapter_jobs.run_recorder import record_invalid_settings

    with record_invalid_settings(command_name, flags["input"], flags["output"], flags):
        return read_config_file(arguments["config"]) | flags


def _replace_standard_streams() -> None:
    # If a standard descriptor were left closed, the next file that is opened would receive its output.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= STDERR_DESCRIPTOR:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout = open_result_stream(os.dup(STDOUT_DESCRIPTOR))
    sys.stderr = open_log_stream(os.dup(STDERR_DESCRIPTOR))
