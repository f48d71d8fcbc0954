"""The arguments of the three graphs. Launch files import this, so it may use only the standard library."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from enum import Enum
from typing import Any, NamedTuple

from som_ros.core import topics
from som_ros.core.errors import SomError

PUSHED_NAMESPACE = "ros_namespace"  # The launch configuration that launch_ros's PushRosNamespace sets.
RESPAWN_DELAY = 0.1  # s before launch starts a dead node again. Its imports space out repeated failures.


class Network(str, Enum):
    LOCAL = "local"
    LAN = "lan"


class Argument(NamedTuple):
    default: Any  # None if the argument must be given.
    description: str


# The input topics that users can choose: the argument's name, its port, and what it carries.
RSU_INPUTS = {
    "image": (topics.IMAGE, "colour images; compressed if the name ends in /compressed"),
    "camera_info": (topics.CAMERA_INFO, "the colour camera's calibration"),
    "camera_detections": (topics.CAMERA_DETECTIONS, "another stack's boxes, in place of our detector's"),
    "depth": (topics.DEPTH, "depth images; compressed if the name ends in /compressedDepth"),
    "depth_info": (topics.DEPTH_INFO, "the depth camera's calibration"),
    "points": (topics.POINTS, "the pole's LiDAR's scans"),
    "detections": (topics.DETECTIONS, "another stack's vision_msgs/Detection3DArray"),
    "csi": (topics.CSI, "som_ros/Csi from the sub-6 GHz radio"),
    "position": (topics.POSITION, "som_ros/VehiclePosition, if vehicles broadcast theirs"),
    "report": (topics.REPORT, "som_ros/BeamReport, if the millimetre-wave radio sends any"),
    "v2x": (topics.LIDAR_FEATURES, "passing vehicles' LiDAR features, if they share any"),
}
VEHICLE_INPUTS = {
    "points": (topics.POINTS, "the LiDAR's scans"),
    "odom": (topics.ODOMETRY, "the vehicle's odometry, in the site's frame"),
    "v2x": (topics.LIDAR_FEATURES, "where all vehicles share their LiDAR features"),
}
# By port, the topics that all poles and vehicles have in common, whatever their namespaces.
COMMON_TOPICS = {
    port: f"/v2x/{port}" for port in (topics.LIDAR_FEATURES, topics.POLE_LINKS, topics.POLE_TRACKS)
}
DEFAULT_TOPICS = {
    name: COMMON_TOPICS.get(port, port) for name, (port, _) in (RSU_INPUTS | VEHICLE_INPUTS).items()
}

COMMON = {
    "namespace": Argument("", "the namespace of every node and topic"),
    "params": Argument("", "a ROS 2 parameter file for the nodes"),
    "network": Argument(Network.LOCAL.value, "who can reach the nodes: local is this host, lan is any host"),
}
DEPLOYED = {
    "site": Argument(None, "the site file"),
    "use_sim_time": Argument(False, "take time from /clock"),
    "reliable": Argument(False, "subscribe to sensors reliably, not by best effort"),
}
NO_STATE = "none"
POLE = {
    "pole": Argument("", "this pole's name in the site file, if it is not the first"),
    "state": Argument(
        "", f"the folder in which estimates outlast a restart, or {NO_STATE}; $ROS_HOME/som_ros if empty"
    ),
}
PLAYER = {
    "bag": Argument(None, "the rosbag2 folder to replay"),
    "site": Argument("", "a site file to use in place of the bag's own"),
    "rate": Argument(1.0, "speed against real time; 0 is as fast as possible"),
    "loop": Argument(False, "start again at the end"),
    "record": Argument("", "a new bag for all that the nodes send"),
    "lock_step": Argument(True, "wait for every answer, so that nothing is lost"),
    "timeout": Argument(60.0, "how long to wait for a node, in s"),
}


def chosen_topics(items: Iterable[str]) -> dict[str, str]:
    """Of words such as NAME=TOPIC."""
    chosen = dict(item.replace(":=", "=").partition("=")[::2] for item in items)
    if wrong := [name for name, topic in chosen.items() if not topic]:
        raise SomError(f"a topic is chosen as NAME=TOPIC; got {wrong[0]!r}")
    return chosen


def check_topic_names(chosen: Iterable[str], known: Collection[str]) -> None:
    if wrong := [name for name in chosen if name not in known]:
        raise SomError(f"a topic is chosen as NAME=TOPIC with one of {', '.join(known)}; got {wrong[0]!r}")


def _topics(inputs: Mapping[str, tuple[str, str]]) -> dict[str, Argument]:
    return {
        name: Argument(DEFAULT_TOPICS[name], f"the topic of {text}") for name, (_, text) in inputs.items()
    }


_MORE = {
    "topics": Argument("", "further sensors' and a scheme's own topics, as in north/image=/cam radar=/r")
}
_VEHICLE = {"vehicle": Argument("", "this vehicle's name in the site file, if that has several")}
LAUNCH_ARGUMENTS = {
    "rsu": DEPLOYED | POLE | COMMON | _topics(RSU_INPUTS) | _MORE,
    "vehicle": DEPLOYED | _VEHICLE | COMMON | _topics(VEHICLE_INPUTS),
    "replay": PLAYER | COMMON,
}
