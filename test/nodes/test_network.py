"""Who can reach the nodes. What is wider than loopback runs on hosts that reach nothing but each other."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from live_ros import NODE, SOM, bound_sockets, is_loopback, running, two_hosts

from som_ros.core.files import CONFIG, RECORDINGS
from som_ros.graph.arguments import Network
from som_ros.nodes.network import PROFILE_VARIABLES, dds_environment, ignored_when_local

OLD, NEW = PROFILE_VARIABLES
RANGE, SITE = "ROS_AUTOMATIC_DISCOVERY_RANGE", CONFIG / "rsu.site.yaml"
OPEN = os.environ | {RANGE: "SUBNET", "ROS_LOCALHOST_ONLY": ""}
FRONT_END = *NODE, "csi_frontend"
ITS_SITE = "--ros-args", "-p", f"site:={SITE}"


@contextmanager
def visitor(host, name, *wish, **variables):
    """Its lines end after a minute, so that a test that waits for one in vain fails."""
    command = "timeout", 60, sys.executable, Path(__file__).with_name("visitor.py"), name, *wish
    with running(*host, *command, env=OPEN | variables, stdout=subprocess.PIPE, text=True) as process:
        assert next(process.stdout) == "ready\n"
        yield process.stdout


@pytest.mark.usefixtures("ros")
def test_local_hears_this_hosts_drivers_and_no_other_host_whatever_the_environment(tmp_path):
    open_profile = (CONFIG / "fastdds.xml").read_text().replace("som_ros", "mine").replace("features", "own")
    for name in "DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml":
        (tmp_path / name).write_text(open_profile)
    wide = OPEN | dict.fromkeys(PROFILE_VARIABLES, str(CONFIG / "fastdds.xml"))
    wide |= {"ROS_STATIC_PEERS": "192.0.2.2", "ROS_DISCOVERY_SERVER": "192.0.2.2:11811"}
    wide |= {"FASTDDS_BUILTIN_TRANSPORTS": "LARGE_DATA", "ROS_LOCALHOST_ONLY": "1"}
    with (
        two_hosts() as (pole, other),
        visitor(other, "stranger", "deactivate", ROS_STATIC_PEERS="192.0.2.1") as stranger,
        visitor(pole, "early") as early,
        running(*pole, "env", "-C", tmp_path, *SOM, "run", "rsu", "--site", SITE, env=wide) as graph,
    ):
        assert next(early) == "answered\n"
        # By UDP alone, as a driver in a container would.
        with visitor(pole, "late", FASTDDS_BUILTIN_TRANSPORTS="UDPv4") as late:
            assert next(late) == "answered\n"
        addresses = [address for address, pid in bound_sockets(pole) if pid == graph.pid]
        # The stranger has had all this time, and the front-end is still active.
        with visitor(pole, "manager", "deactivate", **{RANGE: "LOCALHOST"}) as manager:
            assert [next(manager), next(manager)] == ["answered\n", "deactivated\n"]
    assert addresses
    assert [address for address in addresses if not is_loopback(address)] == []
    assert stranger.read() == ""


@pytest.mark.usefixtures("ros")
def test_local_finds_a_driver_behind_95_other_participants():
    """They are stood in for by their ports, which are all that decides where the next one listens."""
    hold = (
        "import socket, time; held = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(190)];"
        "[each.bind(('', 7410 + n)) for n, each in enumerate(held)]; print(flush=True); time.sleep(99)"
    )
    with two_hosts() as (pole, _), ExitStack() as stack:
        domain = {"ROS_DOMAIN_ID": "0"}
        assert next(
            stack.enter_context(running(*pole, sys.executable, "-c", hold, stdout=subprocess.PIPE)).stdout
        )
        driver = stack.enter_context(visitor(pole, "driver", **domain))
        node = stack.enter_context(running(*pole, *FRONT_END, *ITS_SITE, env=OPEN | domain))
        assert next(driver) == "answered\n"
        assert {is_loopback(address) for address, pid in bound_sockets(pole) if pid == node.pid} == {True}


@pytest.mark.usefixtures("ros")
def test_lan_reaches_another_host_though_the_environment_says_localhost():
    narrow = os.environ | {
        RANGE: "LOCALHOST",
        "ROS_LOCALHOST_ONLY": "1",
        OLD: str(CONFIG / "fastdds-local.xml"),
    }
    with (
        two_hosts() as (pole, other),
        running(*pole, *FRONT_END, "--network", "lan", *ITS_SITE, env=narrow),
        visitor(other, "stranger", "deactivate", ROS_STATIC_PEERS="192.0.2.1") as stranger,
    ):
        assert [next(stranger), next(stranger)] == ["answered\n", "deactivated\n"]


MEETING = """
import contextlib, sys
from cyclonedds import builtin, domain
from som_ros.nodes.network import tied_to_loopback

with tied_to_loopback() if sys.argv[1:] else contextlib.nullcontext():
    ours = domain.DomainParticipant(0)
reader = builtin.BuiltinDataReader(ours, builtin.BuiltinTopicDcpsParticipant)
for sample in reader.take_iter(timeout=60 * 10**9):
    if sample.key != ours.guid:
        print("met", flush=True)
"""


@pytest.mark.parametrize("multicast", ["true", "false"])
def test_cyclone_is_tied_to_loopback_and_meets_a_driver_there(multicast):
    pytest.importorskip("cyclonedds")
    local = dds_environment(OPEN | {"CYCLONEDDS_URI": "absent.xml"}, Network.LOCAL, OLD)
    interface = f'<NetworkInterface name="lo" multicast="{multicast}"/>'
    drivers = OPEN | {"CYCLONEDDS_URI": f"<General><Interfaces>{interface}</Interfaces></General>"}
    with (
        two_hosts() as (pole, _),
        running(*pole, sys.executable, "-c", MEETING, "tied", env=local, stdout=subprocess.PIPE) as node,
        running(*pole, sys.executable, "-c", MEETING, env=drivers, stdout=subprocess.PIPE) as driver,
    ):
        assert next(node.stdout) == next(driver.stdout) == b"met\n"
        assert {is_loopback(address) for address, pid in bound_sockets(pole) if pid == node.pid} == {True}


@pytest.mark.parametrize("middleware", ["rmw_zenoh_cpp", "rmw_connextdds"])
def test_a_middleware_that_cannot_be_held_is_refused_with_the_choice(som, monkeypatch, middleware):
    from som_ros.cli.demo import _obstacle
    from som_ros.nodes.entry import main

    monkeypatch.setenv("RMW_IMPLEMENTATION", middleware)
    for command in ("run", "rsu", "--site", SITE), ("replay", RECORDINGS / "street", "--live"):
        status, _, errors = som(*command)
        assert (status, middleware in errors, "network:=lan" in errors) == (1, True, True)
    assert main("csi_frontend", [*ITS_SITE]) == main("plan", ["rsu", '{"network": "local"}']) == 1
    assert som("run", "rsu", "--site", SITE, "--network", "wan")[0] == 2
    assert _obstacle() == f"{middleware} cannot be held to this host"


@pytest.mark.parametrize(("read", "other"), [(OLD, NEW), (NEW, OLD)])
def test_a_profile_goes_under_the_one_name_that_this_fast_dds_reads(read, other):
    def profile(network, **variables):
        environment = dds_environment(variables, network, read)
        assert other not in environment
        return Path(environment[read]).name

    frames = {other: str(CONFIG / "fastdds-frames.xml")}
    assert [profile(network) for network in Network] == ["fastdds-local.xml", "fastdds.xml"]
    assert [profile(each, **frames) for each in Network] == ["fastdds-local-frames.xml", "fastdds-frames.xml"]
    assert [profile(each, **{other: "mine.xml"}) for each in Network] == ["fastdds-local.xml", "mine.xml"]


def test_a_changed_copy_of_our_profile_is_the_users_own(tmp_path):
    copy = Path(shutil.copy(CONFIG / "fastdds.xml", tmp_path))
    assert ignored_when_local({OLD: str(copy)}) == []
    copy.write_text(copy.read_text().replace("4194304", "8388608"))
    assert ignored_when_local({OLD: str(copy)}) == [OLD]
    assert dds_environment({OLD: str(copy)}, Network.LAN, OLD)[OLD] == str(copy)


@pytest.mark.parametrize(
    ("synchronized", "uptime", "waits"), [("no", 12.5, True), ("yes", 12.5, False), ("no", 4000.25, False)]
)
def test_the_service_waits_for_the_clock_but_only_after_boot(tmp_path, synchronized, uptime, waits):
    (tmp_path / "uptime").write_text(f"{uptime} 3.00\n")
    (tmp_path / "timedatectl").write_text(f"#!/bin/sh\necho NTP=yes; echo NTPSynchronized={synchronized}\n")
    (tmp_path / "sleep").write_text("#!/bin/sh\necho waiting; echo 95.00 3.00 >uptime\n")
    for name in "timedatectl", "sleep":
        (tmp_path / name).chmod(0o755)
    line = (CONFIG / "som-rsu.service").read_text().partition("ExecStartPre=")[2].splitlines()[0]
    words = shlex.split(line.replace("$$", "$").replace("/proc/uptime", "uptime"))
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    assert subprocess.check_output(words, cwd=tmp_path, env=environment, timeout=60) == b"waiting\n" * waits
