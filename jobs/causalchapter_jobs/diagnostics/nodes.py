"""Checks the driver, the GPUs and the inference engine of one node. It runs on that node."""

import socket
from importlib.metadata import version
from importlib.util import find_spec

from causalchapter.errors import InputError
from causalchapter.nn.gpu_detection import count_installed_gpus
from causalchapter_jobs.cluster.hardware import get_driver_version
from causalchapter_jobs.diagnostics.check import Check, Verdict

#: The LLM plans its memory from a card's total, so another process's use would make it run out.
MIN_FREE_FRACTION = 0.9
BUILD_TOOLS_HINT = "install gcc and Python's headers (build-essential and python3.14-dev on Debian)"


def check_node(ray_gpu_count: float, uses_local_llm: bool) -> list[Check]:
    """`ray_gpu_count` is the number of GPUs that Ray schedules on this node."""
    host = socket.gethostname()
    if not ray_gpu_count:
        message = f"{host} has an NVIDIA GPU that Ray does not use; if it should, check `nvidia-smi` there"
        return [Check("driver", Verdict.WARNING, message)] if count_installed_gpus() else []
    try:
        checks = _check_gpus(host)
    except InputError as error:
        return [Check("driver", Verdict.FAILED, f"{host}: {error}")]
    return [*checks, check_gpu_engine(host)] if uses_local_llm else checks


def _check_gpus(host: str) -> list[Check]:
    import torch

    from causalchapter.nn.device import select_device

    if select_device().type != "cuda":
        raise InputError("Ray schedules a GPU here, but CUDA finds none; correct the node's --num-gpus or resources")
    checks = [Check("driver", Verdict.OK, f"{host}: NVIDIA {get_driver_version()}, CUDA {torch.version.cuda}")]
    for index in range(torch.cuda.device_count()):
        try:
            free_bytes, total_bytes = torch.cuda.mem_get_info(index)
            matrix = torch.ones(64, 64, device=f"cuda:{index}")
            (matrix @ matrix).sum().item()  # This fails if PyTorch has no kernels for the card.
        except RuntimeError as error:
            message = f"{host}: GPU {index} cannot compute: {str(error).splitlines()[0]}; see `nvidia-smi` there"
            checks.append(Check("gpu", Verdict.FAILED, message))
            continue
        memory = f"{free_bytes / 2**30:.1f} of {total_bytes / 2**30:.1f} GiB free"
        message = f"{host}: {torch.cuda.get_device_name(index)}, {memory}"
        if free_bytes >= MIN_FREE_FRACTION * total_bytes:
            checks.append(Check("gpu", Verdict.OK, message))
        else:
            checks.append(Check("gpu", Verdict.WARNING, f"{message}; stop the process that uses the rest"))
    return checks


def check_gpu_engine(host: str) -> Check:
    from causalchapter.nn.compilation import has_build_tools

    if not has_build_tools():
        message = f"{host}: vLLM cannot start, and transformers runs uncompiled; {BUILD_TOOLS_HINT}"
        return Check("engine", Verdict.WARNING, message)
    if not find_spec("vllm"):
        return Check("engine", Verdict.OK, f"{host}: transformers {version('transformers')}; vLLM is not installed")
    return Check("engine", Verdict.OK, f"{host}: vLLM {version('vllm')} and transformers {version('transformers')}")
