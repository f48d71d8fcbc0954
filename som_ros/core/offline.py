"""ONNX Runtime, Ultralytics and Hugging Face report home unless they are told not to before their import."""

import os

_VARIABLES = {
    "ORT_DISABLE_TELEMETRY": "1",
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def keep_offline() -> None:
    """Call it before one of them is imported. A variable that the user has set stays as it is."""
    for name, value in _VARIABLES.items():
        os.environ.setdefault(name, value)
