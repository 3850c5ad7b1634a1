"""The Ray instance that a job runs on: the cluster at `address`, or a private one that stays on this machine."""

import os
import sys
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Self

from causalchapter_jobs.cluster.environment import PRIVATE_RAY_ENVIRONMENT, get_private_defaults, override_environment
from causalchapter_jobs.cluster.hardware import Hardware, detect_hardware

Location = str | os.PathLike[str]


class Runtime(ExitStack):
    """Enter it before opening any store. Ray starts on the first access to `hardware`."""

    def __init__(self, address: str | None = None, max_gpu_count: int | None = None) -> None:
        super().__init__()
        self.max_gpu_count = max_gpu_count
        self.address = address or os.environ.get("RAY_ADDRESS")
        self._is_initialized_by_caller = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self.is_private = self.address in (None, "local") and not self._is_initialized_by_caller
        #: The directory of Ray's and vLLM's logs, once Ray has started.
        self.log_directory: Path | None = None

    def __enter__(self) -> Self:
        if self.is_private:
            self.enter_context(override_environment(get_private_defaults()))
        return self

    @cached_property
    def hardware(self) -> Hardware:
        if self.is_private:
            self.enter_context(override_environment(PRIVATE_RAY_ENVIRONMENT))  # Ray reads these on import.
        import ray.data

        if not self._is_initialized_by_caller:
            self._start_ray()
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        context.print_on_execution_start = False
        if self.max_gpu_count is not None:
            from causalchapter_jobs.cluster.gpu_limit import limit_gpu_requests

            self.enter_context(limit_gpu_requests(self.max_gpu_count))
        return detect_hardware(self.max_gpu_count, self.is_private)

    def _start_ray(self) -> None:
        from causalchapter_jobs.cluster import ray_session

        if self.is_private:
            self.enter_context(ray_session.start_private_ray())
        else:
            self.enter_context(ray_session.connect_to_cluster(self.address))
        self.log_directory = ray_session.get_log_directory()
        self.enter_context(ray_session.redirect_ray_logs(self.log_directory / f"causalchapter-{os.getpid()}.log"))
