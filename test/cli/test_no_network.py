"""Running and training reach for no network. Some libraries would after 10 s, or only outside pytest."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from helpers import copy_bag, first_frames

WORK = """
import sys, time
import pytest
from som_ros.cli.main import main
assert main(["replay", sys.argv[1], *sys.argv[2:]]) == 0
started = time.monotonic()
assert main(["train", "detector", sys.argv[1], "--epochs", "1", "-o", "detector.onnx"]) == 0
assert main(["eval", sys.argv[1]]) == 0
time.sleep(max(15 - (time.monotonic() - started), 0))
"""


def addresses_of(folder, *command):
    """Where a command, its threads and its children connect or send to. strace sees C++ libraries too."""
    kept = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "AMENT_PREFIX_PATH", "ROS_DISTRO")
    environment = {name: os.environ[name] for name in kept if name in os.environ} | {"HOME": str(folder)}
    trace = (
        "strace",
        "-f",
        "--seccomp-bpf",
        "-s",
        "0",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg",
        "-o",
        "trace",
    )
    subprocess.run([*trace, *map(str, command)], cwd=folder, env=environment, check=True, timeout=600)
    calls = (folder / "trace").read_text()
    return set(re.findall(r'sin6?_port=htons\((\d+)\).*?"([^"]+)"', calls))


@pytest.fixture(autouse=True)
def strace():
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")


def test_the_watch_sees_a_connection(tmp_path):
    code = (
        "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())"
    )
    assert [host for _, host in addresses_of(tmp_path, sys.executable, "-c", code)] == ["127.0.0.1"]


@pytest.mark.usefixtures("ros")
def test_nodes_training_and_scoring_send_nothing_but_dds_on_loopback(street, tmp_path, namespace):
    pytest.importorskip("torch")
    bag = copy_bag([street], tmp_path / "short", first_frames(5))
    found = addresses_of(tmp_path, sys.executable, "-c", WORK, bag.path, "--live", "--namespace", namespace)
    assert {(port, host) for port, host in found if host != "127.0.0.1" or int(port) < 7400} == set()


@pytest.mark.parametrize("module", ["core.models", "learn", "cli"])
def test_whatever_imports_a_library_keeps_it_offline_but_for_the_users_own_variables(module):
    names = "YOLO_OFFLINE", "YOLO_AUTOINSTALL", "ORT_DISABLE_TELEMETRY"
    code = f"import os, som_ros.{module}; print(*(os.environ[name] for name in {names}))"
    environment = {name: value for name, value in os.environ.items() if name not in names}
    said = subprocess.check_output([sys.executable, "-c", code], env=environment | {"YOLO_OFFLINE": "false"})
    assert said.split() == [b"false", b"false", b"1"]
