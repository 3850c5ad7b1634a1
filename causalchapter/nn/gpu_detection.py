"""Finds NVIDIA GPUs without their driver, so that a broken driver is not mistaken for a machine without a GPU."""

import os
from contextlib import suppress
from pathlib import Path

from causalchapter.errors import InputError

#: A container sees the host's devices here, even those that it was not given.
PCI_DEVICES_DIRECTORY = Path("/sys/bus/pci/devices")
NVIDIA_VENDOR_ID = "0x10de"
#: Display controllers. A card's audio function and an NVSwitch have other classes.
DISPLAY_CLASS_PREFIX = "0x03"
#: The values of CUDA_VISIBLE_DEVICES that select no GPU. The last is Slurm's.
NO_DEVICE_VALUES = ("", "-1", "NoDevFiles")
CPU_HINT = "To run on the CPU, pass --gpus 0, or set CUDA_VISIBLE_DEVICES to an empty string"


def count_installed_gpus() -> int:
    """0 if CUDA_VISIBLE_DEVICES hides them. A card that is passed through to a virtual machine does not count."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in NO_DEVICE_VALUES:
        return 0
    gpu_count = 0
    for device in PCI_DEVICES_DIRECTORY.glob("*"):
        with suppress(OSError):  # A device may be unplugged meanwhile.
            gpu_count += (
                (device / "vendor").read_text().strip() == NVIDIA_VENDOR_ID
                and (device / "class").read_text().startswith(DISPLAY_CLASS_PREFIX)
                and (device / "driver").resolve().name != "vfio-pci"
            )
    return gpu_count


def refuse_undetected_gpu() -> None:
    """For a caller to which the driver has shown no GPU. Raises InputError if this machine has one."""
    if count_installed_gpus():
        raise InputError(
            "an NVIDIA GPU is installed, but it is not available to this job. Check that `nvidia-smi` works; reboot "
            f"after an update of the driver, and start a container with --gpus all. {CPU_HINT}"
        )
