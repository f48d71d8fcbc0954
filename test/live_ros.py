"""Starting and ending our programs as processes, and hosts of the tests' own to run them on."""

import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from uuid import uuid4

import pytest

SOM = [sys.executable, "-m", "som_ros.cli"]
NODE = [sys.executable, "-m", "som_ros.nodes"]


@contextmanager
def running(*command, stop=signal.SIGTERM, **options):
    process = subprocess.Popen([str(word) for word in command], **options)
    try:
        yield process
    finally:
        process.send_signal(stop)
        process.wait(60)


@contextmanager
def two_hosts():
    """Gives the words that run a command on each. They are joined by a cable, eth0, and by nothing else."""
    if not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        pytest.skip("iproute2 or util-linux is not installed")
    if subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("this user may not make network namespaces")
    with ExitStack() as stack:

        def host(*making):
            # Each has its own /dev/shm and machine id too, or Fast DDS would take the two for one.
            script = (
                f"set -e; mount -t tmpfs none /dev/shm; echo {uuid4().hex} >/dev/shm/id;"
                "[ ! -e /etc/machine-id ] || mount --bind /dev/shm/id /etc/machine-id;"
                "ip link set lo up; echo; exec sleep 600"
            )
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
        for words in first, second:  # The carrier takes a second, and DDS looks for interfaces only once.
            while b"state UP" not in subprocess.check_output([*words, "ip", "link", "show", "eth0"]):
                time.sleep(0.05)
        yield first, second


def bound_sockets(host):
    """The address and the process id of each UDP or TCP socket on one of `two_hosts`."""
    listing = subprocess.check_output([*host, "ss", "-Htuanp"], text=True).splitlines()
    return {(line.split()[4], int(pid)) for line in listing for pid in re.findall(r"pid=(\d+)", line)}


def is_loopback(address):
    return address.startswith("127.0.0.1") or "%lo:" in address
