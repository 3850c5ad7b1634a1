"""Runs a stage in a subprocess, which can be killed when a decoder or an engine hangs."""

import gc
import logging
import os
import signal
import subprocess
import sys
import threading
import weakref
from multiprocessing.connection import Connection, Pipe
from typing import Any

import pyarrow as pa

from causalchapter.errors import InputError, StoreError, describe_error
from causalchapter.store.retry import call_with_retry
from causalchapter_actors.full_disk import convert_full_disk_errors
from causalchapter_actors.stage import Stage, StageFactory, decode_rows, encode_rows


class CrashError(Exception):
    """The process exited, or raised an unexpected exception. The state of its models is unknown."""


class OutOfMemoryError(CrashError):
    pass


class WorkerProcess:
    def __init__(self, create_stage: StageFactory, halving_count: int) -> None:
        self._connection, child_connection = Pipe()
        descriptor = child_connection.fileno()
        command = [sys.executable, "-c", f"from {__name__} import serve_requests; serve_requests({descriptor})"]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[descriptor], env=environment)
        self.terminate = weakref.finalize(self, _kill_process, self._process)
        child_connection.close()
        self.send_request((create_stage, halving_count), timeout_s=None)

    def send_request(self, request: Any, timeout_s: float | None) -> Any:
        try:
            self._connection.send(request)
            response = self._connection.recv() if self._connection.poll(timeout_s) else TimeoutError()
        except (EOFError, OSError):
            response = _create_exit_error(self._process.wait())
        if isinstance(response, Exception):
            raise response
        return response


def serve_requests(descriptor: int) -> None:
    """The subprocess's main function. The first request creates the stage, and each later one is a table."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    connection = Connection(descriptor)
    stage = None
    while True:
        request = connection.recv()
        response: pa.Table | Exception | None = None
        try:
            with convert_full_disk_errors():
                if stage is None:
                    stage = _load_stage(*request)
                else:
                    response = encode_rows(call_with_retry(stage, decode_rows(request)))
        except (InputError, StoreError) as error:
            response = error
        except Exception as error:
            logging.exception("the stage failed")
            error_type = OutOfMemoryError if _is_out_of_memory(error) else CrashError
            response = error_type(describe_error(error))
        connection.send(response)


def _load_stage(create_stage: StageFactory, halving_count: int) -> Stage[Any, Any]:
    gc.disable()  # Importing the models' libraries creates millions of objects, and no garbage.
    stage = call_with_retry(create_stage)
    gc.freeze()
    gc.enable()
    for _ in range(halving_count):
        stage.halve_batch_size()
    return stage


def _is_out_of_memory(error: Exception) -> bool:
    message = str(error).lower()
    return isinstance(error, MemoryError) or "out of memory" in message or "can't allocate" in message


def _create_exit_error(exit_code: int) -> CrashError:
    cause = signal.Signals(-exit_code).name if exit_code < 0 else f"status {exit_code}"
    error_type = OutOfMemoryError if exit_code == -signal.SIGKILL else CrashError  # The OOM killer sends SIGKILL.
    return error_type(f"the worker ended with {cause}")


def _kill_process(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.communicate()


def _exit_with_parent() -> None:
    os.read(0, 1)  # Returns when the parent's end of the pipe closes.
    os._exit(0)
