import os
import platform
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import settings

# Before anything can start a node: DDS stays on this machine.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"

from som_ros.cli.main import main
from som_ros.core.files import RECORDINGS
from som_ros.graph.warm_up import warm_up
from som_ros.recording.bag import Bag

# An example may be the first to call a kernel.
settings.register_profile("untimed", deadline=None)
settings.load_profile("untimed")


@pytest.fixture(scope="session", autouse=True)
def _compiled(request):
    """Once, before any of the tests that wait for other processes."""
    if any(item.path.parent.name in ("cli", "install", "nodes") for item in request.session.items):
        warm_up()


@pytest.fixture(scope="session", autouse=True)
def _ros_home(tmp_path_factory):
    """So that no node saves its estimates in the user's home."""
    os.environ["ROS_HOME"] = str(folder := tmp_path_factory.mktemp("ros"))
    return folder


@pytest.fixture(autouse=True)
def _own_ros_home(monkeypatch, _ros_home):
    """Nor for the next test."""
    monkeypatch.setenv("ROS_HOME", str(_ros_home / uuid4().hex))


def _unavailable(reason):
    if os.environ.get("CI") and platform.machine() == "x86_64":
        pytest.fail(f"{reason}, and CI may not skip this")
    pytest.skip(reason)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("SOM_DATA", "/nonexistent"))
    if not (folder / "kitti").is_dir():
        _unavailable("SOM_DATA does not name the folder of real data")
    return folder


@pytest.fixture(scope="session")
def ros():
    try:
        import rclpy  # noqa: F401

        import som_ros.msg  # noqa: F401
    except ImportError:
        _unavailable("ROS 2 with som_ros's messages is not available")


@pytest.fixture(scope="session")
def street():
    return Bag(RECORDINGS / "street")


@pytest.fixture(scope="session")
def crossroad():
    return Bag(RECORDINGS / "crossroad")


@pytest.fixture
def som(capfd):
    """Runs a command, and gives its status, output and errors."""

    def run(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capfd.readouterr()

    return run


@pytest.fixture
def namespace(request):
    return f"test_{os.getpid()}_{request.node.originalname}"[:60].rstrip("_")


@pytest.fixture
def probe(namespace):
    from probes import Probe

    from som_ros.nodes.process import ros

    with ros():
        probe = Probe(namespace)
        yield probe
        probe.rig.node.destroy_node()
