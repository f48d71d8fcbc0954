"""`som convert rosbag`."""

from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from som_ros.cli.options import Detector, NewBag, numbers

Topic = Annotated[str | None, Option(metavar="TOPIC", help="Needed only if several could be meant.")]
Topics = Annotated[
    list[str] | None, Option(metavar="TOPIC", help="Needed only if several could be meant. Repeat for more.")
]


def rosbag(
    source: Annotated[Path, Argument(help="A ROS 2 folder, or an .mcap, .db3 or ROS 1 .bag file.")],
    output: NewBag,
    image: Topics = None,
    camera_info: Topics = None,
    camera_detections: Topics = None,
    depth: Topics = None,
    depth_info: Topics = None,
    pole_points: Annotated[
        list[str] | None,
        Option(metavar="TOPIC", help="The scans of a LiDAR that is to feed beams. Repeat for more."),
    ] = None,
    detections: Topics = None,
    csi: Topics = None,
    position: Topic = None,
    report: Topic = None,
    points: Topics = None,
    odom: Topics = None,
    frame: Annotated[str | None, Option(help="The fixed frame.  [default: map, or TF's root]")] = None,
    receiver: Annotated[
        str | None, Option(metavar="X,Y,Z", help="A fixed antenna, in m in that frame.")
    ] = None,
    carrier: Annotated[float, Option(help="The millimetre-wave carrier, in Hz.")] = 28e9,
    detector: Detector = None,
) -> None:
    """Any ROS 1 or ROS 2 bag, even a damaged one. Topics are found by type, and mounts in TF."""
    from som_ros.core.site import Vector
    from som_ros.importers.rosbag.convert import Options, convert_rosbag

    several = {"--image": image, "--camera-info": camera_info, "--camera-detections": camera_detections}
    several |= {"--depth": depth, "--depth-info": depth_info, "--detections": detections, "--csi": csi}
    several |= {"--pole-points": pole_points, "--points": points, "--odom": odom}
    choices = {option: given for option, given in several.items() if given}
    choices |= {
        option: [topic] for option, topic in (("--position", position), ("--report", report)) if topic
    }
    far_end = cast("Vector", numbers(receiver, "--receiver", "X,Y,Z")) if receiver else None
    options = Options(choices, frame, far_end, carrier, detector)
    print(convert_rosbag(source, output, options), f"wrote {output}", sep="\n")
