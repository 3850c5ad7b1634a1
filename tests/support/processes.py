"""Runs the command line in a subprocess, and inspects processes and ports."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from causalchapter_jobs.signals import STOP_SIGNALS

BIN_DIRECTORY = Path(sys.executable).parent


def start_cli(*arguments, env=None, ignored_signals=(), **popen_options):
    def set_signal_dispositions():  # The test runner itself may be a background job, which ignores SIGINT.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN if number in ignored_signals else signal.SIG_DFL)

    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1]), **(env or {})}
    command = [BIN_DIRECTORY / "causalchapter", *map(str, arguments)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | popen_options
    return subprocess.Popen(command, text=True, env=environment, preexec_fn=set_signal_dispositions, **options)


def wait_for_exit(process, expected_status=0):
    """Returns the process's standard output and standard error."""
    try:
        stdout, stderr = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == expected_status, f"{stdout}{stderr}"
    return stdout, stderr


def run_cli(*arguments, expected_status=0, **options):
    return wait_for_exit(start_cli(*arguments, **options), expected_status)


@contextmanager
def open_closed_pipe():
    """Yields the write descriptor of a pipe whose reader has exited."""
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    try:
        yield write_descriptor
    finally:
        os.close(write_descriptor)


def install_startup_script(directory, script):
    """Returns the environment in which every Python process, Ray's workers included, first runs `script`."""
    directory.mkdir()
    (directory / "sitecustomize.py").write_text(script)
    return {"PYTHONPATH": str(directory)}


def find_free_port():
    with socket.socket() as connection:
        connection.bind(("127.0.0.1", 0))
        return connection.getsockname()[1]


def wait_until(condition, timeout_s=180):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, f"the condition is still false after {timeout_s} s"
        time.sleep(0.1)


def is_listening(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


def list_process_tree(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def find_descendants(pid, pattern):
    """Returns the descendants of `pid` whose command line matches `pattern`."""
    matches = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            if re.search(pattern, " ".join(process.cmdline())):
                matches.append(process)
    return matches


def wait_until_exited(processes):
    wait_until(lambda: not _list_running(processes), timeout_s=5)


def _list_running(processes):
    running_processes = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running_processes.append(process)
    return running_processes


def kill_process_tree(pid):
    for process in list_process_tree(pid):
        with suppress(psutil.NoSuchProcess):
            process.kill()
