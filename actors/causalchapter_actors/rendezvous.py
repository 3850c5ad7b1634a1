"""A Ray Train backend with a file-based rendezvous, because PyTorch's TCP rendezvous listens on every interface."""

import secrets
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
import ray.train
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, get_device


@dataclass
class SingleNodeConfig(TorchConfig):
    #: An empty directory on the machine that all workers run on.
    rendezvous_directory: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return SingleNodeBackend


class SingleNodeBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: SingleNodeConfig) -> None:
        # Workers that are restarted after a failure need a new file.
        url = f"file://{backend_config.rendezvous_directory}/{secrets.token_hex(8)}"
        ray.get(worker_group.execute_async(_join_process_group, url, backend_config.timeout_s))


def _join_process_group(url: str, timeout_s: float) -> None:
    context = ray.train.get_context()
    backend = "nccl" if get_device().type == "cuda" else "gloo"
    dist.init_process_group(
        backend, url, timedelta(seconds=timeout_s), world_size=context.get_world_size(), rank=context.get_world_rank()
    )
