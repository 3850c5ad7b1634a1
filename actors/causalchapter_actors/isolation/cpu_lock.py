"""Serializes the models that each use all of a node's cores. Run concurrently, their threads would contend."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ray


@contextmanager
def acquire_cpu_lock() -> Iterator[None]:
    """Locks this node's Ray session directory. The kernel releases the lock if the actor dies."""
    context = ray.get_runtime_context()
    descriptor = os.open(Path(context.get_temp_dir(), context.get_session_name()), os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
