"""Two vehicles as two hosts, in network namespaces that this test makes and that reach nothing else."""

import json
import os
import queue
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from live_ros import running

from som_ros.core.messages import Status

pytestmark = pytest.mark.usefixtures("ros")


@contextmanager
def two_hosts():
    """Gives the words that run a command on each. They are joined by a cable, eth0, and by nothing else."""
    if not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        pytest.skip("iproute2 or util-linux is not installed")
    if subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("this user may not make network namespaces")
    with ExitStack() as stack:

        def host(*making):
            # Each has its own /dev/shm too, or DDS would find the other there.
            script = "mount -t tmpfs none /dev/shm && ip link set lo up && echo && exec sleep 600"
            process = stack.enter_context(running(*making, "sh", "-c", script, stdout=subprocess.PIPE))
            assert process.stdout.readline()
            return process.pid, [
                "nsenter",
                "--preserve-credentials",
                "-U",
                "-n",
                "-m",
                "-t",
                str(process.pid),
            ]

        _, first = host("unshare", "-rnm")
        other, second = host(*first, "unshare", "-nm")
        subprocess.run(
            [*first, *f"ip link add eth0 type veth peer name eth0 netns {other}".split()], check=True
        )
        for number, words in enumerate((first, second), 1):
            subprocess.run([*words, *f"ip address add 192.0.2.{number}/24 dev eth0".split()], check=True)
            subprocess.run([*words, *["ip", "link", "set", "eth0", "up"]], check=True)
        yield first, second


def test_the_channel_degrades_when_the_link_is_cut_and_recovers_with_it():
    environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_LOCALHOST_ONLY": "0"}
    environment.pop("ROS_STATIC_PEERS", None)
    vehicle, answers = [sys.executable, Path(__file__).with_name("one_vehicle.py")], queue.Queue()
    with (
        two_hosts() as (first, second),
        running(*first, *vehicle, "car0", env=environment, stdout=subprocess.PIPE) as car,
        running(*second, *vehicle, "car1", env=environment, stdout=subprocess.DEVNULL),
    ):
        threading.Thread(
            target=lambda: [answers.put(json.loads(line)) for line in car.stdout], daemon=True
        ).start()

        def until(status, words=""):
            deadline, passed = time.monotonic() + 90, []
            while not passed or passed[-1][0] != status or words not in passed[-1][1]:
                passed.append(answers.get(timeout=max(deadline - time.monotonic(), 0)))
            return passed

        assert until(Status.OK)[-1][2] > 2
        subprocess.run([*second, "ip", "link", "set", "eth0", "down"], check=True)
        answers.queue.clear()
        fading = until(Status.INVALID, "no scan from car1")
        assert any(status == Status.DEGRADED and "car1" in reason for status, reason, _ in fading)
        assert fading[-1][2] == 0
        subprocess.run([*second, "ip", "link", "set", "eth0", "up"], check=True)
        assert until(Status.OK)[-1][2] > 2
