"""The Python packages of the base install and of each extra."""

from __future__ import annotations

import re
import shlex
import sys
from contextlib import suppress
from importlib import metadata

from som_ros.cli.checkup import probes
from som_ros.cli.checkup.finding import Finding, ask

# The requirements of setup.cfg by their modules, as colcon installs no record of them.
PACKAGES = {
    "base": {
        "json5": "json5>=0.9.14",
        "lz4.frame": "lz4>=4.0",
        "matplotlib.figure": "matplotlib>=3.7",
        "mcap.reader": "mcap>=1.2",
        "numpy": "numpy>=1.21",
        "onnxruntime": "onnxruntime>=1.16",
        "cv2": "opencv-python-headless>=4.5",
        "pydantic": "pydantic>=2.7",
        "rosbags.rosbag2": "rosbags>=0.11.9",
        "ruamel.yaml": "ruamel.yaml>=0.17",
        "scipy.spatial": "scipy>=1.8",
        "tqdm": "tqdm>=4.60",
        "typer": "typer>=0.29",
        "zstandard": "zstandard>=0.22",
    },
    "train": {
        "onnx": "onnx>=1.16",
        "safetensors": "safetensors>=0.4",
        "torch": "torch>=2.5",
        "torchvision": "torchvision>=0.20",
        "ultralytics": "ultralytics-opencv-headless>=8.4,<8.5",
    },
    "sim": {"sionna.rt": "sionna-rt>=2.2,<3"},
    "import": {"h5py": "h5py>=3.6", "open3d": "open3d>=0.18"},
    "cluster": {"distributed": "distributed>=2023.1"},
}
INSTALL_LLVM = "sudo apt install libllvm19"
_OPEN3D_LIBRARIES = "libusb-1.0-0 libegl1 libgl1 libx11-6 libudev1 libidn2-0 libgomp1 libgfortran5"


def check_package(part: str, module: str) -> Finding:
    requirement = PACKAGES[part][module]
    name, oldest, *limit = re.split(">=|,<", requirement)
    status, detail = ask(probes.version, module, name)
    if status == "ok":
        if _release(oldest) <= _release(detail) and all(_release(detail) < _release(top) for top in limit):
            return Finding(part, name, status, detail)
        status, detail = "outdated", f"{detail}, but {requirement} is needed"
    if status != "broken":
        remedy = pip(*([requirement] if part == "base" else PACKAGES[part].values()))
    elif name == "open3d" and "shared object" in detail:
        remedy = f"sudo apt install {_OPEN3D_LIBRARIES}"
    elif part == "sim" and "LLVM" in detail:
        remedy = INSTALL_LLVM
    else:
        remedy = pip("--force-reinstall", requirement)
    return Finding(part, name, status, detail, remedy)


def pip(*arguments: str) -> str:
    """The command names the dependencies, since som_ros itself is on no index.

    It holds NumPy back to what the system's ROS, SciPy and OpenCV were built for.
    """
    ceiling = []
    with suppress(metadata.PackageNotFoundError):
        numpy = _release(metadata.version("numpy"))
        ceiling = [f"numpy<{top}" for top in ("1.25", "2") if numpy < _release(top)][:1]
    return shlex.join([sys.executable, "-m", "pip", "install", *arguments, *ceiling])


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
