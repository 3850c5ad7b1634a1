"""Reads the shell commands of a Markdown page, and runs them as a reader would."""

import re
import shlex
import subprocess
from urllib.request import urlopen

from markdown_it import MarkdownIt

from support.inputs import ROOT
from support.processes import BIN_DIRECTORY, run_cli, start_cli, wait_for_exit


def list_commands(page_name):
    """The arguments of each line in the page's `sh` code blocks."""
    tokens = MarkdownIt().parse((ROOT / page_name).read_text(encoding="utf-8"))
    lines = (line for token in tokens if token.info == "sh" for line in token.content.splitlines())
    return [shlex.split(line, comments=True) for line in lines]


def run_documented_command(command, directory):
    """Returns the standard output and standard error. For `review`, the first is the page's list of lectures."""
    program, *arguments = command
    if program == "make":
        options = ["--file", ROOT / "Makefile", "--assume-old", "install", f"BIN={BIN_DIRECTORY}"]
        return subprocess.check_output([program, *options, *arguments], cwd=directory, text=True), ""
    assert program == "causalchapter"
    if arguments[0] != "review":
        return run_cli(*arguments, cwd=directory)
    server = start_cli(*arguments, cwd=directory)
    try:
        url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        with urlopen(f"{url}/api/lectures") as response:
            return response.read().decode(), ""
    finally:
        server.terminate()
        wait_for_exit(server)
