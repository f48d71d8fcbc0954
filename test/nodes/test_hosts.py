"""Two vehicles as two hosts, in network namespaces that this test makes and that reach nothing else."""

import json
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from live_ros import running, two_hosts

from som_ros.core.messages import Status

pytestmark = pytest.mark.usefixtures("ros")


def test_the_channel_degrades_when_the_link_is_cut_and_recovers_with_it():
    vehicle, answers = [sys.executable, Path(__file__).with_name("one_vehicle.py")], queue.Queue()
    with (
        two_hosts() as (first, second),
        running(*first, *vehicle, "car0", stdout=subprocess.PIPE) as car,
        running(*second, *vehicle, "car1", stdout=subprocess.DEVNULL),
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
