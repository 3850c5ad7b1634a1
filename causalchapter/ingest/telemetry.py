"""Turns off ONNX Runtime's telemetry."""

import os


def disable_onnx_telemetry() -> None:
    """Call it before `onnxruntime` or `rapidocr` is imported. Otherwise ONNX Runtime sends telemetry to Microsoft."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
