"""The command line's settings, errors and standard streams. No test here starts Ray."""

import json
import os
import subprocess
import sys
from dataclasses import fields
from unittest.mock import Mock

import pytest

import causalchapter_jobs
from causalchapter.errors import InputError, StoreUnavailableError
from causalchapter_jobs import chapter
from causalchapter_jobs.cli.command_table import COMMANDS
from causalchapter_jobs.cli.main import run_command
from causalchapter_jobs.cli.setting_groups import COMMON_TITLE, group_settings
from causalchapter_jobs.cli.settings_reference import REGENERATION_COMMAND, render_reference
from support.inputs import EXAMPLES_DIRECTORY, ROOT, TIDES_SUBTITLES
from support.outputs import commit_result
from support.processes import open_closed_pipe, run_cli

POSITIONAL_COUNTS = {command.name: len(command.arguments) for command in COMMANDS}


def test_transcript_prints_one_json_object_for_each_sentence():
    stdout, _ = run_cli("transcript", TIDES_SUBTITLES)
    first_unit = json.loads(stdout.splitlines()[0])
    assert list(first_unit) == ["start_s", "end_s", "text"]
    assert first_unit["text"] == "Welcome back, everyone."


def test_help_imports_no_third_party_library():
    command = [sys.executable, "-X", "importtime", "-m", "causalchapter_jobs", "chapter", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--min-length" in process.stdout
    imported_modules = {line.split()[-1] for line in process.stderr.splitlines()}
    assert imported_modules.isdisjoint({"numpy", "psutil", "pyarrow", "pydantic", "ray", "rich", "torch"})


def test_help_leads_with_the_common_settings(capsys):
    with pytest.raises(SystemExit):
        run_command(["chapter", "--help"])
    help_text = capsys.readouterr().out
    assert help_text.startswith("usage: causalchapter chapter INPUT OUTPUT [SETTINGS]\n")
    positions = [help_text.index(text) for text in (COMMON_TITLE, "--dry-run", "reading the input:", "--top-k")]
    assert positions == sorted(positions)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_each_setting_is_in_one_group(command):
    names = [field.name for group in group_settings(command).values() for field in group]
    assert sorted(names) == sorted(field.name for field in fields(command.settings_class))


def test_the_settings_reference_is_current():
    is_current = (ROOT / "docs/settings.md").read_text() == render_reference()
    assert is_current, f"docs/settings.md is stale; run: {REGENERATION_COMMAND}"


def test_flags_override_a_config_file(tmp_path):
    config_path = tmp_path / "settings.toml"
    config_path.write_text("dry-run = true\nlimit = 1\n")
    stdout, _ = run_cli("chapter", EXAMPLES_DIRECTORY, tmp_path / "output", "--config", config_path, "--limit", 2)
    assert "2 lectures to do" in stdout
    assert not (tmp_path / "output").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_lenght": 5}, "unknown setting min_lenght; did you mean min_length"),
        ({"min_length": -1}, "min_length = -1: input should be greater than 0"),
        ({"language": "klingon"}, "expected a code"),
        ({"model": "nowhere"}, "not a model directory"),
    ],
)
def test_an_invalid_setting_is_named(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        chapter(TIDES_SUBTITLES, tmp_path, dry_run=True, **settings)


@pytest.mark.parametrize(
    ("source", "output", "flags", "environment", "message"),
    [
        (TIDES_SUBTITLES, f"{TIDES_SUBTITLES}/out", [], {}, "Not a directory"),
        ("s3://bucket/in", "", [], {"AWS_ACCESS_KEY_ID": "", "AWS_SHARED_CREDENTIALS_FILE": ""}, "credentials"),
        (
            TIDES_SUBTITLES,
            "",
            ["--llm", "nobody/nothing", "--gpus", "0"],
            {"HF_HUB_OFFLINE": "1"},
            "nobody/nothing is not in the model cache",
        ),
    ],
)
def test_the_preflight_check_names_the_cause(minio, tmp_path, source, output, flags, environment, message):
    _, stderr = run_cli("chapter", source, output or tmp_path, *flags, expected_status=2, env=environment)
    assert message in stderr


@pytest.mark.parametrize("command_name", causalchapter_jobs.__all__)
def test_a_store_error_is_one_line_and_status_2(command_name, monkeypatch, capsys):
    failing_job = Mock(side_effect=StoreUnavailableError("s3://bucket did not respond"))
    monkeypatch.setitem(vars(causalchapter_jobs), command_name, failing_job)
    command_line = [command_name, *["argument"] * POSITIONAL_COUNTS[command_name]]
    assert run_command(command_line) == 2
    phase_line = "Reading the labels\n" if command_name == "train" else ""
    assert capsys.readouterr() == ("", f"{phase_line}causalchapter: s3://bucket did not respond\n")
    assert run_command([*command_line, "--json"]) == 2
    assert json.loads(capsys.readouterr().out) == {"error": "s3://bucket did not respond"}


def test_json_is_the_only_standard_output(tmp_path, capsys):
    def run_for_json(*arguments):
        assert run_command([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    output = tmp_path / "output"
    plan = run_for_json("chapter", TIDES_SUBTITLES, output, "--dry-run")
    assert (plan["to_do_ids"], plan["up_to_date"]) == (["tides"], 0)
    assert run_for_json("transcript", TIDES_SUBTITLES)["sentences"][0]["text"] == "Welcome back, everyone."
    commit_result(output)
    assert run_for_json("status", output)["counts"] == {"done": 1}
    assert run_for_json("export", output, tmp_path / "exported")["new_files"] == ["c/a.chapters.vtt"]
    assert run_for_json("reviewers", output, "--add", "Ada", "--url", "https://host")["reviewers"][0]["name"] == "Ada"


@pytest.mark.parametrize("flags", [["--chapters"], ["--chapters", "--json"], ["--help"]])
def test_status_into_a_closed_pipe_is_no_error(tmp_path, flags):
    commit_result(tmp_path)
    with open_closed_pipe() as pipe:
        assert run_cli("status", tmp_path, *flags, stdout=pipe) == (None, "")


def test_transcript_into_a_closed_pipe_is_no_error():
    with open_closed_pipe() as pipe:
        assert run_cli("transcript", TIDES_SUBTITLES, stdout=pipe) == (None, "")


def test_an_error_keeps_its_status_if_its_message_cannot_be_written(tmp_path):
    with open_closed_pipe() as pipe:
        run_cli("status", tmp_path / "missing", stdout=pipe, stderr=pipe, expected_status=2)


def test_a_terminal_that_has_hung_up_is_no_error(tmp_path):
    commit_result(tmp_path)
    controller_descriptor, terminal_descriptor = os.openpty()
    os.close(controller_descriptor)
    with os.fdopen(terminal_descriptor, "w") as terminal:
        assert run_cli("status", tmp_path, stdout=terminal) == (None, "")


def test_results_that_cannot_be_written_are_an_error(tmp_path):
    commit_result(tmp_path)
    with TIDES_SUBTITLES.open() as read_only_file:
        _, stderr = run_cli("status", tmp_path, "--json", stdout=read_only_file, expected_status=2)
    (line,) = stderr.splitlines()
    assert "cannot write to standard output" in line
