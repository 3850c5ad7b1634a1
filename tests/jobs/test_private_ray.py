"""A private Ray instance stays on loopback and ends with the command, whose exit status is always accurate."""

import json
import os
import shutil
import signal
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address

import psutil
import pytest
from huggingface_hub import snapshot_download

from causalchapter.settings import MINILM
from causalchapter_jobs import status
from causalchapter_jobs.config import GPU_DEFAULTS
from causalchapter_jobs.signals import INTERRUPTED_MESSAGE
from support.inputs import TIDES_SUBTITLES
from support.processes import (
    find_descendants,
    install_startup_script,
    list_process_tree,
    open_closed_pipe,
    run_cli,
    start_cli,
    wait_for_exit,
    wait_until,
    wait_until_exited,
)

pytestmark = pytest.mark.slow

#: An agent's command line, before and after it sets its process title.
AGENT_PATTERN = r"^\S*python.* \S*(agent|agent/main)\.py|^ray::\w*Agent"
#: Ray's shutdown sends SIGTERM to its processes, after it has stopped the driver's C++ core.
SIGNAL_DURING_SHUTDOWN_SCRIPT = """
import signal, sys
def send_signal(event, arguments):
    if event == "os.kill" and arguments[1] == signal.SIGTERM:
        signal.raise_signal(signal.SIGTERM)
if sys.orig_argv[1].endswith("causalchapter"):
    sys.addaudithook(send_signal)
"""


@contextmanager
def record_http_requests():
    """Yields the environment for a proxy that refuses every request, and the list of the request lines."""
    request_lines = []

    class RecordingHandler(BaseHTTPRequestHandler):
        def parse_request(self):
            request_lines.append(self.raw_requestline)
            return False

    with HTTPServer(("127.0.0.1", 0), RecordingHandler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{proxy.server_port}"
        yield {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1,localhost"}, request_lines
        proxy.shutdown()


def wait_for_ray_agents(job):
    """Returns the job's processes. The raylet starts its agents while `ray.init` is still running."""
    wait_until(lambda: job.poll() is not None or len(find_descendants(job.pid, AGENT_PATTERN)) >= 2)
    assert job.poll() is None, job.communicate()
    return list_process_tree(job.pid)


@pytest.fixture
def gpu_output(tmp_path):
    """A job on it starts Ray, detects no GPU, and shuts Ray down."""
    output = tmp_path / "output"
    output.mkdir()
    (output / "output.json").write_text(json.dumps({"format_version": 1, "defaults": GPU_DEFAULTS}))
    return output


def test_it_stays_on_loopback_and_sigterm_stops_it(tmp_path):
    """Any HTTP request, including one to a metadata address, would arrive at the proxy."""
    output = tmp_path / "output"
    addresses = set()
    processes = set()

    def sample_connections_until_commit():
        with suppress(psutil.Error):
            for process in list_process_tree(job.pid):
                processes.add(process)
                for connection in process.net_connections():
                    addresses.update(endpoint.ip for endpoint in (connection.laddr, connection.raddr) if endpoint)
        return job.poll() is not None or any(output.glob("videos/*.parquet"))

    for index in range(64):
        shutil.copy(TIDES_SUBTITLES, tmp_path / f"{index}.vtt")
    snapshot_download(MINILM, allow_patterns=["config.json", "tokenizer*.json", "model.safetensors"])
    with record_http_requests() as (proxy_environment, request_lines):
        job = start_cli("chapter", tmp_path, output, "--no-titles", env=proxy_environment | {"HF_HUB_OFFLINE": "1"})
        wait_until(sample_connections_until_commit)
        job.terminate()
        _, stderr = wait_for_exit(job, expected_status=130)
    assert "the same command goes on from here" in stderr
    result = status(output)
    assert result.run.has_ended
    assert (result.last_run.outcome, result.last_run.cause) == ("stopped", "it received SIGTERM")
    assert result.left_count == result.last_run.counts.left == 64 - len(result.reports)
    wait_until_exited(processes)
    assert request_lines == []
    assert addresses
    assert all(ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses)


def test_several_signals_to_the_process_group_during_startup_stop_it_once(tmp_path):
    job = start_cli("chapter", TIDES_SUBTITLES, tmp_path, "--no-titles", process_group=0)
    processes = wait_for_ray_agents(job)
    for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        os.killpg(job.pid, signal_number)
    _, stderr = wait_for_exit(job, expected_status=130)
    assert stderr.splitlines() == [INTERRUPTED_MESSAGE]
    wait_until_exited(processes)


def test_sigterm_during_shutdown_is_reported(gpu_output, tmp_path):
    environment = install_startup_script(tmp_path / "site", SIGNAL_DURING_SHUTDOWN_SCRIPT)
    job = start_cli("chapter", TIDES_SUBTITLES, gpu_output, env=environment)
    processes = wait_for_ray_agents(job)
    _, stderr = wait_for_exit(job, expected_status=130)
    assert stderr.splitlines() == [INTERRUPTED_MESSAGE]
    wait_until_exited(processes)


def test_no_process_survives_sigkill_of_the_driver_during_startup(tmp_path):
    job = start_cli("chapter", TIDES_SUBTITLES, tmp_path, "--no-titles")
    processes = wait_for_ray_agents(job)
    job.kill()
    wait_for_exit(job, expected_status=-signal.SIGKILL)
    assert status(tmp_path).last_run.outcome == "killed"
    wait_until_exited(processes)


def test_under_nohup_and_with_a_closed_pipe_the_job_finishes_with_its_own_status(tmp_path):
    shutil.copy(TIDES_SUBTITLES, tmp_path / "good.vtt")
    (tmp_path / "corrupt.vtt").write_bytes(b"\0\1\2")
    output = tmp_path / "output"
    with open_closed_pipe() as pipe:
        options = {"stdout": pipe, "stderr": pipe, "ignored_signals": [signal.SIGHUP], "process_group": 0}
        job = start_cli("chapter", tmp_path, output, "--no-titles", **options)
    wait_for_ray_agents(job)
    os.killpg(job.pid, signal.SIGHUP)
    wait_for_exit(job, expected_status=1)
    result = status(output)
    assert {report.video_id: report.status for report in result.reports} == {"corrupt": "failed", "good": "done"}
    assert result.run.finished == 2


def test_results_of_a_gpus_default_model_are_not_replaced_on_a_cpu(gpu_output):
    _, stderr = run_cli("chapter", TIDES_SUBTITLES, gpu_output, "--gpus", 0, expected_status=2)
    assert "was chosen for a GPU, and there is none now" in stderr
