"""The Python packages of the base install and of each extra."""

from __future__ import annotations

import re
import shlex
import sys
from configparser import ConfigParser
from contextlib import suppress
from importlib import metadata

from som_ros.cli.checkup import probes
from som_ros.cli.checkup.finding import Finding, Status, ask_each
from som_ros.core.files import SETUP

# What to import, where a distribution's own name is no module or leaves its compiled parts unloaded.
_MODULES = {
    "lz4": "lz4.frame",
    "matplotlib": "matplotlib.figure",
    "mcap": "mcap.reader",
    "opencv-python-headless": "cv2",
    "pillow": "PIL.Image",
    "rosbags": "rosbags.rosbag2",
    "scipy": "scipy.spatial",
    "eclipse-sumo": "sumo",
    "huggingface-hub": "huggingface_hub",
    "sionna-rt": "sionna.rt",
    "ultralytics-opencv-headless": "ultralytics",
}
INSTALL_LLVM = "sudo apt install libllvm19"
_OPEN3D_LIBRARIES = "libusb-1.0-0 libegl1 libgl1 libx11-6 libudev1 libidn2-0 libgomp1 libgfortran5"


def declared() -> dict[str, list[str]]:
    """The requirements under "base" and each extra's name. From setup.cfg, as colcon leaves no metadata."""
    setup = ConfigParser()
    setup.read_string(SETUP.read_text("utf-8"))
    parts = {"base": setup["options"]["install_requires"], **setup["options.extras_require"]}
    return {part: text.strip().splitlines() for part, text in parts.items()}


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0]


# Each part's requirements, by the modules that stand for them.
PACKAGES = {
    part: {_MODULES.get(_name(line), _name(line)): line for line in lines}
    for part, lines in declared().items()
    if part != "dev"
}


def check_packages(part: str) -> list[Finding]:
    answers = ask_each(probes.version, [(module, _name(line)) for module, line in PACKAGES[part].items()])
    return [_judged(part, line, *each) for line, each in zip(PACKAGES[part].values(), answers, strict=True)]


def _judged(part: str, requirement: str, status: Status, detail: str) -> Finding:
    name = _name(requirement)
    if status == "ok":
        if not _violates(detail, requirement):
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
        numpy = metadata.version("numpy")
        ceiling = [f"numpy<{top}" for top in ("1.25", "2") if _violates(numpy, f"numpy>={top}")][:1]
    return shlex.join([sys.executable, "-m", "pip", "install", *arguments, *ceiling])


def _violates(version: str, requirement: str) -> bool:
    """By the release alone: NVIDIA's builds for a Jetson are numbered as pre-releases, such as 2.5.0a0."""
    try:
        from packaging.requirements import Requirement
        from packaging.version import Version

        return Version(version).base_version not in Requirement(requirement).specifier
    except ImportError:  # The check of packaging itself reports that, and fails the base install.
        return False
    except ValueError:  # It is no version number.
        return True
