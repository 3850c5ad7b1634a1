"""The environment variables that keep a job without a cluster on this machine."""

import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager

# Ray caches its token for the lifetime of a process, so all private Ray instances of this process share one.
AUTH_TOKEN = secrets.token_hex(32)

PRIVATE_RAY_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, it binds Ray to loopback on every system.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": AUTH_TOKEN,
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Otherwise Ray uploads the working directory, including any archive.
    "VLLM_HOST_IP": "127.0.0.1",
}


def get_private_defaults() -> dict[str, str]:
    """Omits the variables that the user has set."""
    loopback_interface = socket.if_indextoname(1)
    defaults = {
        "GLOO_SOCKET_IFNAME": loopback_interface,
        "NCCL_SOCKET_IFNAME": loopback_interface,
        "AWS_EC2_METADATA_DISABLED": "true",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        # Workers share the cores, so OpenMP threads that busy-wait take CPU time from other workers.
        "GOMP_SPINCOUNT": "20000",
    }
    return {name: value for name, value in defaults.items() if name not in os.environ}


@contextmanager
def override_environment(values: dict[str, str]) -> Iterator[None]:
    previous_values = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in previous_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
