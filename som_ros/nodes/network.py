"""Who can reach a process's nodes. A middleware reads that from the environment, when ROS starts."""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from som_ros.core.errors import SomError
from som_ros.core.files import CONFIG
from som_ros.graph.arguments import Network

FAST_DDS = "rmw_fastrtps_cpp", "rmw_fastrtps_dynamic_cpp"
CYCLONE, ZENOH = "rmw_cyclonedds_cpp", "rmw_zenoh_cpp"
CHOOSE_LAN = "network:=lan (or --network lan)"
CYCLONE_LOCAL = CONFIG / "cyclonedds-local.xml"
START_ROUTER = f"ros2 run {ZENOH} rmw_zenohd"
# Fast DDS 2 reads only the first. Fast DDS 3 reads the second, and ROS then warns of the first.
PROFILE_VARIABLES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"

_RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
_OWN_FILES = {file.name for file in CONFIG.glob("*dds*.xml")}
# Each of these can add a transport or a peer, or replace the discovery that finds this host's drivers.
_WIDENING = (
    *PROFILE_VARIABLES,
    "CYCLONEDDS_URI",
    "FASTDDS_BUILTIN_TRANSPORTS",
    "FASTDDS_ENVIRONMENT_FILE",
    "ROS2_EASY_MODE",
    "ROS_DISCOVERY_SERVER",
    "ROS_STATIC_PEERS",
    "ROS_SUPER_CLIENT",
)


def middleware() -> str:
    """The variable comes first, as rclpy ends the process if that names one that is not installed."""
    if named := os.environ.get("RMW_IMPLEMENTATION"):
        return named
    from rclpy.utilities import get_rmw_implementation_identifier

    return str(get_rmw_implementation_identifier())


def check_network(network: Network) -> None:
    """Refuse `local` for a middleware that we cannot hold to it.

    Zenoh's nodes meet through a router, which listens on every address and reads none of ROS's variables.
    """
    if network is Network.LOCAL and (name := middleware()) not in (*FAST_DDS, CYCLONE):
        raise SomError(
            f"{name} cannot be held to this host: choose {CHOOSE_LAN}, which lets any host reach the "
            f"nodes, or set RMW_IMPLEMENTATION to {FAST_DDS[0]} or {CYCLONE}"
        )


def who_is_unheard(network: Network) -> str:
    """Which drivers the nodes cannot hear, to follow the words that nobody publishes a topic."""
    if network is Network.LAN:
        return f"; rmw_zenoh also needs its router: {START_ROUTER}" if middleware() == ZENOH else ""
    if middleware() == CYCLONE:
        return (
            f"; the network is local, which hears only drivers on lo, as with CYCLONEDDS_URI={CYCLONE_LOCAL}"
        )
    return "; the network is local, which hears no other host"


def profile_variable() -> str:
    """The one that the Fast DDS under rclpy reads. Its library was renamed together with the variable."""
    from rclpy.utilities import get_rmw_implementation_identifier

    get_rmw_implementation_identifier()  # Loads the library, and starts no participant.
    return PROFILE_VARIABLES[b"/libfastdds." in Path("/proc/self/maps").read_bytes()]


def ignored_when_local(environment: Mapping[str, str]) -> list[str]:
    """The user's own settings that `local` sets aside."""
    return [name for name in _WIDENING if _users(environment, name)]


def dds_environment(
    environment: Mapping[str, str], network: Network, variable: str, *, frames: bool = False
) -> dict[str, str]:
    """The environment in which ROS is to start. `variable` is the one that names Fast DDS's profile.

    With `frames`, or if the user has exported that profile of ours, there is room to send raw images.
    """
    profiles = [environment[name] for name in (variable, *PROFILE_VARIABLES) if environment.get(name)]
    frames |= any(Path(file).name in _OWN_FILES and "frames" in Path(file).name for file in profiles)
    size = "-frames" if frames else ""
    dropped = {"ROS_LOCALHOST_ONLY", *(_WIDENING if network is Network.LOCAL else PROFILE_VARIABLES)}
    kept = {name: value for name, value in environment.items() if name not in dropped}
    if network is Network.LOCAL:
        return kept | {
            _RANGE: "SYSTEM_DEFAULT",  # Under LOCALHOST, ROS adds a transport that binds every address.
            "SKIP_DEFAULT_XML_FILE": "1",  # A profile in the working folder would win over ours.
            variable: str(CONFIG / f"fastdds-local{size}.xml"),
            "CYCLONEDDS_URI": str(CYCLONE_LOCAL),
        }
    if not _users(environment, "CYCLONEDDS_URI"):
        kept.pop("CYCLONEDDS_URI", None)
    own = [environment[name] for name in (variable, *PROFILE_VARIABLES) if _users(environment, name)]
    return kept | {
        _RANGE: "SYSTEM_DEFAULT" if environment.get(_RANGE) == "SYSTEM_DEFAULT" else "SUBNET",
        variable: own[0] if own else str(CONFIG / f"fastdds{size}.xml"),
    }


def _users(environment: Mapping[str, str], name: str) -> bool:
    """Whether a variable is set, and not to a file that we ship."""
    value = environment.get(name, "")
    return bool(value) and not (Path(value).name in _OWN_FILES and _is_ours(value))


def _is_ours(file: str) -> bool:
    """A workspace holds two copies of each, and a user's changed copy may keep the name."""
    with suppress(OSError):
        return Path(file).read_bytes() == (CONFIG / Path(file).name).read_bytes()
    return False


@contextmanager
def tied_to_loopback() -> Iterator[None]:
    """The IP sockets that are opened in this block hear only the loopback device, whatever they bind.

    Cyclone DDS binds every address under any configuration. From Linux 5.7 on, this needs no privilege.
    """
    before = _sockets()
    yield
    for _, descriptor in _sockets() - before:
        with socket.socket(fileno=os.dup(descriptor)) as opened:
            try:
                if opened.family in (socket.AF_INET, socket.AF_INET6):
                    opened.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
            except OSError as error:
                raise SomError(
                    f"{CYCLONE} cannot be held to this host ({error.strerror}): choose {CHOOSE_LAN}, "
                    f"or set RMW_IMPLEMENTATION to {FAST_DDS[0]}"
                ) from None


def _sockets() -> set[tuple[int, int]]:
    """The inode and the descriptor of each that this process has open."""
    links = Path("/proc/self/fd").iterdir()
    return {(link.stat().st_ino, int(link.name)) for link in links if link.is_socket()}
