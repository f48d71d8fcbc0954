"""Every check: the packages, the bundled data, the kernels, the GPU, ROS and its network."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from xml.etree import ElementTree

from som_ros.cli.checkup import probes
from som_ros.cli.checkup.finding import Finding, ask
from som_ros.cli.checkup.packages import INSTALL_LLVM, PACKAGES, check_packages, pip
from som_ros.core.files import CONFIG, MESSAGES, MODELS, RECORDINGS
from som_ros.nodes import network as reach

_SHARED_MEMORY = Path("/dev/shm")
_OVERHEAD = 1.125  # Fast DDS's bookkeeping, on top of a segment.
_BUNDLED = {
    MODELS: ("detector.onnx", "dl-pb.onnx", "mirrors-net.onnx", "mmff-geo.onnx"),
    RECORDINGS / "street": ("metadata.yaml", "site.yaml", "*.mcap"),
    RECORDINGS / "crossroad": ("metadata.yaml", "site.yaml", "*.mcap"),
    RECORDINGS / "junction": ("metadata.yaml", "site.yaml", "*.mcap"),
    MESSAGES: ("*.msg",),
    CONFIG: (
        "parameters.yaml",
        "fastdds.xml",
        "fastdds-frames.xml",
        "fastdds-local.xml",
        "fastdds-local-frames.xml",
        "cyclonedds-local.xml",
    ),
}


def check_all() -> list[Finding]:
    llvm = partial(_probed, "sim", "LLVM 19", probes.llvm, "LLVM-19", INSTALL_LLVM)
    kernels = partial(_probed, "start", "kernels", probes.kernels, "som_ros.graph.warm_up", "som compile")
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        packages = pool.map(check_packages, PACKAGES)
        others = pool.map(lambda check: check(), [bundled_data, llvm, kernels, gpu, *_ros_checks()])
        findings = [*chain.from_iterable(packages), *others]
    parts = list(dict.fromkeys(finding.part for finding in findings))
    findings.sort(key=lambda finding: parts.index(finding.part))
    if _SHARED_MEMORY.is_dir() and (CONFIG / "fastdds-frames.xml").is_file():
        findings.append(shared_memory(shutil.disk_usage(_SHARED_MEMORY).free))
    return findings + _network_checks(next(finding for finding in findings if finding.name == "rclpy"))


def bundled_data() -> Finding:
    lacking = [
        str(folder / pattern)
        for folder, patterns in _BUNDLED.items()
        for pattern in patterns
        if not any(file.is_file() and file.stat().st_size for file in folder.glob(pattern))
    ]
    if lacking:
        remedy = f"{pip('--force-reinstall', '--no-deps', '.')}  # in a fresh clone; or colcon build"
        return Finding("base", "bundled data", "missing", ", ".join(lacking), remedy)
    return Finding("base", "bundled data", "ok", f"in {MODELS.parent}")


def gpu() -> Finding:
    status, detail = ask(probes.providers, "onnxruntime")
    if status == "ok" and "CUDA" not in detail:
        swap = f"{shlex.quote(sys.executable)} -m pip uninstall onnxruntime && {pip('onnxruntime-gpu')}"
        remedy = f"{swap}  # only for `device: cuda`; on a Jetson, take NVIDIA's build"
        return Finding("gpu", "ONNX providers", "missing", f"no CUDA among {detail}", remedy)
    return Finding("gpu", "ONNX providers", status, detail)


def shared_memory(free: int) -> Finding:
    segment = ElementTree.parse(CONFIG / "fastdds-frames.xml").findtext(".//{*}segment_size", "0")
    needed = _OVERHEAD * int(segment)
    detail = f"{free / 1e6:.0f} MB free; each process with fastdds-frames.xml takes {needed / 1e6:.0f} MB"
    if free >= needed:
        return Finding("ros", "/dev/shm", "ok", detail)
    remedy = "sudo mount -o remount,size=1G /dev/shm  # or docker run --shm-size=1g"
    return Finding("ros", "/dev/shm", "warning", detail, remedy)


def network(environment: Mapping[str, str], middleware: str) -> Finding:
    """How the nodes will fare on their default network. `middleware` is the one that rclpy loads."""
    if middleware not in (*reach.FAST_DDS, reach.CYCLONE):
        detail = f"{middleware} cannot be held to this host, so the nodes start only with {reach.CHOOSE_LAN}"
        router = f", after `{reach.START_ROUTER}`" if middleware == reach.ZENOH else ""
        remedy = f"export RMW_IMPLEMENTATION={reach.FAST_DDS[0]}  # or choose lan{router}"
        return Finding("ros", "DDS", "warning", detail, remedy)
    ignored = reach.ignored_when_local(environment)
    if middleware == reach.CYCLONE and ("CYCLONEDDS_URI" in ignored or not environment.get("CYCLONEDDS_URI")):
        remedy = (
            f"export CYCLONEDDS_URI={shlex.quote(str(reach.CYCLONE_LOCAL))}  # unless drivers use lo already"
        )
        return Finding("ros", "DDS", "warning", "the nodes hear only drivers that use loopback too", remedy)
    if ignored:
        detail = f"the nodes bind loopback alone, and so ignore {', '.join(ignored)}"
        return Finding("ros", "DDS", "warning", detail, f"unset {' '.join(ignored)}  # or {reach.CHOOSE_LAN}")
    return Finding("ros", "DDS", "ok", f"the nodes bind loopback alone, unless given {reach.CHOOSE_LAN}")


def drivers_profile(environment: Mapping[str, str], variable: str) -> Finding:
    """`variable` is the one that this Fast DDS reads. Our nodes take either, but a driver does not."""
    (other,) = set(reach.PROFILE_VARIABLES) - {variable}
    if environment.get(other) and not environment.get(variable):
        detail = f"{other} is set, but this Fast DDS reads {variable}"
        return Finding(
            "ros", "DDS profile", "warning", detail, f'export {variable}="${other}"; unset {other}'
        )
    return Finding("ros", "DDS profile", "ok", f"drivers take theirs from {variable}")


def _network_checks(rclpy: Finding) -> list[Finding]:
    loaded = rclpy.detail if rclpy.status == "ok" else ""
    middleware = os.environ.get("RMW_IMPLEMENTATION") or loaded
    findings = [network(os.environ, middleware)] if middleware else []
    if loaded in reach.FAST_DDS:
        status, detail = ask(probes.profile_variable, "som_ros.nodes.network")
        findings += [drivers_profile(os.environ, detail)] if status == "ok" else []
    return findings


def _ros_checks() -> list[partial[Finding]]:
    distribution = os.environ.get("ROS_DISTRO", "jazzy")
    apt = f"sudo apt install ros-{distribution}"
    source = f"source /opt/ros/{distribution}/setup.bash  # or, in a clone: make demo; scripts/with-env bash"
    build = "colcon build --packages-select som_ros && source install/setup.bash  # or, in a clone: make env"
    rows = [
        ("rclpy", probes.middleware, "rclpy.utilities", source),
        ("messages", probes.messages, "som_ros.msg", build),
        ("tf2_msgs", probes.imports, "tf2_msgs.msg", f"{apt}-tf2-msgs  # only for mounts and poses from TF"),
        ("vision_msgs", probes.imports, "vision_msgs.msg", f"{apt}-vision-msgs  # only for live detections"),
        # In a checkout, `import launch` would find our own folder of that name.
        ("launch", probes.imports, "launch_ros", f"{apt}-ros2launch  # `som run` does without"),
    ]
    return [partial(_probed, "ros", *row) for row in rows]


def _probed(part: str, name: str, probe: Callable[[str], str], subject: str, remedy: str) -> Finding:
    status, detail = ask(probe, subject)
    return Finding(part, name, status, detail, "" if status == "ok" else remedy)
