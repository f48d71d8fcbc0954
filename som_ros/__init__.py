"""Millimetre-wave beams and channels from cameras, depth, sub-6 GHz CSI and LiDAR."""

import os
import pkgutil

__version__ = "0.1.0"

# rosidl generates som_ros.msg into another folder than a checkout or a pip install lives in.
__path__ = pkgutil.extend_path(__path__, __name__)

# ONNX Runtime, Ultralytics and Hugging Face report home unless these are set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("YOLO_OFFLINE", "true")
os.environ.setdefault("YOLO_AUTOINSTALL", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
