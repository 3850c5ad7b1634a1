"""Starts a private Ray instance or connects to a cluster, and keeps Ray's logs off the terminal."""

import logging
import os
import shutil
import site
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray._common.utils import get_default_system_temp_dir
from ray._private import ray_constants, services

from causalchapter.errors import DiskFullError
from causalchapter.store.local import detect_full_disk
from causalchapter_jobs.cluster.environment import override_environment
from causalchapter_jobs.cluster.process_group import ProcessGroup
from causalchapter_jobs.signals import abort_command, defer_stop_signals, is_command_stopping
from causalchapter_jobs.streams import open_log_stream

STDERR_DESCRIPTOR = 2
#: If Ray cannot write to its temporary directory, it retries starting its workers without limit.
MIN_FREE_TEMPORARY_BYTES = 16 << 20
DISK_POLL_INTERVAL_S = 1.0


@contextmanager
def start_private_ray() -> Iterator[None]:
    temporary_directory = get_default_system_temp_dir()
    with ExitStack() as stack:
        with detect_full_disk(temporary_directory):
            Path(temporary_directory).mkdir(parents=True, exist_ok=True)
            if _is_disk_full(temporary_directory):
                raise DiskFullError(temporary_directory)
            # Unless this file is in its HOME, Ray queries the clouds' metadata addresses, even with usage statistics
            # off. Ray therefore gets a private HOME. Workers get the real one, for its models and credentials.
            home = stack.enter_context(TemporaryDirectory(prefix="causalchapter-", dir=temporary_directory))
            Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        runtime_env = {"env_vars": {"HOME": str(Path.home())}}
        # Ray sets this from the environment on import, and the caller may have imported Ray already.
        stack.enter_context(override_attribute(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # Ray's agents and starting workers survive the raylet, so they run in a group that is killed as a whole.
        group = ProcessGroup()
        stack.callback(_shut_down_ray, group)
        stack.enter_context(_monitor_free_space(temporary_directory))
        environment = {
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_process_group_cleanup_enabled": "0",  # Otherwise each worker leaves the group for one of its own.
        }
        with (
            defer_stop_signals(),  # Ray cannot shut down an instance that is partly started.
            override_attribute(services, "ConsolePopen", partial(services.ConsolePopen, process_group=group.id)),
            override_environment(environment),
        ):
            _initialize_ray("local", include_dashboard=False, runtime_env=runtime_env)
        yield


@contextmanager
def connect_to_cluster(address: str | None) -> Iterator[None]:
    _initialize_ray(address)
    try:
        yield
    finally:
        _shut_down_ray()


def _initialize_ray(address: str | None, **options: Any) -> None:
    """Ray would replace the caller's SIGTERM handler, in Python and in C++, with its own that exit with 1 or 15."""
    with (
        override_attribute(ray._private.utils, "set_sigterm_handler", lambda handler: None),
        override_attribute(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    ):
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)


def _shut_down_ray(group: ProcessGroup | None = None) -> None:
    # An interruption can leave Ray Data's threads running, and Ray exits with status 1 if one of them calls it after
    # the shutdown. A stopping command is about to exit, which disconnects the driver and kills the group.
    if is_command_stopping():
        return
    with defer_stop_signals():
        try:
            ray.shutdown()
        finally:
            if group:
                group.kill()


def _is_disk_full(directory: str) -> bool:
    return shutil.disk_usage(directory).free < MIN_FREE_TEMPORARY_BYTES


@contextmanager
def _monitor_free_space(directory: str) -> Iterator[None]:
    stop_event = threading.Event()

    def poll_disk() -> None:
        while not stop_event.wait(DISK_POLL_INTERVAL_S):
            if _is_disk_full(directory):
                abort_command(DiskFullError(directory))

    threading.Thread(target=poll_disk, daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()


def get_log_directory() -> Path:
    return Path(ray._private.worker._global_node.get_logs_dir_path())


@contextmanager
def redirect_ray_logs(path: Path) -> Iterator[None]:
    """Ray's C++ core writes to descriptor 2, so that goes to `path` too. `sys.stderr` keeps its destination."""
    with ExitStack() as stack:
        log = stack.enter_context(open_log_stream(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)))
        original_stderr = stack.enter_context(open_log_stream(os.dup(STDERR_DESCRIPTOR)))
        with suppress(AttributeError, OSError):  # A replacement for sys.stderr may have no descriptor.
            if sys.stderr.fileno() == STDERR_DESCRIPTOR:
                stack.enter_context(redirect_stderr(original_stderr))
        stack.callback(os.dup2, original_stderr.fileno(), STDERR_DESCRIPTOR)
        os.dup2(log.fileno(), STDERR_DESCRIPTOR)

        # Otherwise Ray Data's own file handlers print a traceback for each record that a full disk rejects.
        stack.enter_context(override_attribute(logging, "raiseExceptions", False))
        handler = logging.StreamHandler(log)
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        for name in ("ray", "ray.data", "ray.train"):
            stack.enter_context(override_attribute(logging.getLogger(name), "handlers", [handler]))
        yield


@contextmanager
def override_attribute(target: object, name: str, value: object) -> Iterator[None]:
    previous_value = getattr(target, name)
    setattr(target, name, value)
    try:
        yield
    finally:
        setattr(target, name, previous_value)
