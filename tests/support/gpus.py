"""A machine whose NVIDIA card has no working driver."""


def install_pci_device(monkeypatch, devices_directory, vendor="0x10de", device_class="0x030200", driver=None):
    device = devices_directory / "0000:01:00.0"
    device.mkdir(parents=True)
    (device / "vendor").write_text(f"{vendor}\n")
    (device / "class").write_text(f"{device_class}\n")
    if driver:
        (device / "driver").symlink_to(f"../drivers/{driver}")
    monkeypatch.setattr("causalchapter.nn.gpu_detection.PCI_DEVICES_DIRECTORY", devices_directory)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
