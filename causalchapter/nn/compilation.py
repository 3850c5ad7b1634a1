"""`torch.compile` for functions whose tensors differ only in their number of rows."""

import logging
import os
import shutil
import sysconfig
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn


def has_build_tools() -> bool:
    """Triton builds its launchers with a C compiler and Python's headers."""
    has_compiler = any(shutil.which(name) for name in (os.environ.get("CC", "gcc"), "clang"))
    return has_compiler and Path(sysconfig.get_path("include"), "Python.h").is_file()


def can_compile(device: torch.device) -> bool:
    """Triton needs a GPU of compute capability 8.0."""
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    if has_build_tools():
        return True
    logging.getLogger(__name__).warning("gcc or Python.h is missing, so the model runs uncompiled and more slowly")
    return False


def compile_over_rows(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` takes a module, and tensors whose first dimensions are equal. One graph serves every row count."""
    compiled = torch.compile(function)

    @wraps(function)
    def call_compiled(module: nn.Module, *tensors: Tensor) -> Any:
        if len(tensors[0]) == 1:  # Dynamo would compile another graph for this size.
            return function(module, *tensors)
        for tensor in tensors:
            torch._dynamo.maybe_mark_dynamic(tensor, 0)
        return compiled(module, *tensors)

    return call_compiled
