"""`som convert rosbag`."""

from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from som_ros.cli.options import Detector, NewBag, numbers

Topic = Annotated[str | None, Option(metavar="TOPIC", help="Needed only if several could be meant.")]
Topics = Annotated[list[str] | None, Option(metavar="TOPIC", help="Likewise. Repeat for each vehicle.")]


def rosbag(
    source: Annotated[Path, Argument(help="A ROS 2 folder, or an .mcap, .db3 or ROS 1 .bag file.")],
    output: NewBag,
    image: Topic = None,
    camera_info: Topic = None,
    depth: Topic = None,
    depth_info: Topic = None,
    csi: Topic = None,
    position: Topic = None,
    report: Topic = None,
    points: Topics = None,
    odom: Topics = None,
    frame: Annotated[str | None, Option(help="The fixed frame.  [default: map, or TF's root]")] = None,
    receiver: Annotated[
        str | None, Option(metavar="X,Y,Z", help="A fixed antenna, in m in that frame.")
    ] = None,
    carrier: Annotated[float, Option(help="Of the millimetre-wave radio, in Hz.")] = 28e9,
    detector: Detector = None,
) -> None:
    """Any ROS 1 or ROS 2 bag, even a damaged one. Topics are found by type, and mounts in TF."""
    from som_ros.core.site import Vector
    from som_ros.recording.importers.rosbag.convert import Options, convert_rosbag

    single = {"--image": image, "--camera-info": camera_info, "--depth": depth, "--depth-info": depth_info}
    single |= {"--csi": csi, "--position": position, "--report": report}
    choices = {option: [topic] for option, topic in single.items() if topic}
    choices |= {option: given for option, given in (("--points", points), ("--odom", odom)) if given}
    far_end = cast("Vector", numbers(receiver, "--receiver", "X,Y,Z")) if receiver else None
    options = Options(choices, frame, far_end, carrier, detector)
    print(convert_rosbag(source, output, options), f"wrote {output}", sep="\n")
