import pytest
import torch

from causalchapter.errors import InputError
from causalchapter.nn.device import select_device
from support.gpus import install_pci_device


def test_a_visible_gpu_that_cuda_cannot_use_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(InputError, match="update NVIDIA's driver"):
        select_device()


@pytest.fixture
def without_driver(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)


def test_a_gpu_without_a_driver_is_an_error_unless_it_is_hidden(without_driver, monkeypatch, tmp_path):
    install_pci_device(monkeypatch, tmp_path)
    with pytest.raises(InputError, match="nvidia-smi"):
        select_device()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert select_device().type == "cpu"


@pytest.mark.parametrize("device", [{"vendor": "0x8086"}, {"device_class": "0x040300"}, {"driver": "vfio-pci"}])
def test_other_devices_are_no_error(without_driver, monkeypatch, tmp_path, device):
    install_pci_device(monkeypatch, tmp_path, **device)
    assert select_device().type == "cpu"
