"""Stop signals, in a command whose job is replaced by a few statements."""

import subprocess
import sys
import textwrap

import pytest

from causalchapter_jobs.signals import INTERRUPTED_MESSAGE

SCRIPT_TEMPLATE = """
import atexit, signal, sys, time
from causalchapter_jobs import signals
from causalchapter_jobs.cli import main

def run_job(_):
{body}
    return 0

for number in signals.STOP_SIGNALS:
    signal.signal(number, signal.SIG_DFL)
main.run_command = run_job
sys.exit(main.main())
"""


def run_main(job_body):
    script = SCRIPT_TEMPLATE.format(body=textwrap.indent(textwrap.dedent(job_body), "    "))
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=30)


@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_second_signal_does_not_abort_the_cleanup(signal_name):
    process = run_main(f"""
        try:
            signal.raise_signal(signal.{signal_name})
        finally:
            signal.raise_signal(signal.{signal_name})
            print("cleaned up", flush=True)
    """)
    assert (process.returncode, process.stdout, process.stderr) == (130, "cleaned up\n", f"{INTERRUPTED_MESSAGE}\n")


@pytest.mark.parametrize("library_response", ["raise ImportError", "sys.exit(0)", "time.sleep(600)"])
def test_a_library_that_catches_the_interrupt_cannot_change_the_status(library_response):
    process = run_main(f"""
        signals.CLEANUP_TIMEOUT_S = 0.5
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            {library_response}
    """)
    assert (process.returncode, process.stderr) == (130, f"{INTERRUPTED_MESSAGE}\n")


def test_a_signal_after_the_job_has_finished_does_not_change_the_status():
    process = run_main("atexit.register(signal.raise_signal, signal.SIGTERM)")
    assert (process.returncode, process.stderr) == (0, "")
