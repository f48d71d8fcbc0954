"""`som convert clouds`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.cli.convert.airsim import LidarFrame
from som_ros.cli.options import NewBag, numbers


def clouds(
    folder: Annotated[Path, Argument(metavar="DIR", help="KITTI .bin, nuScenes .pcd.bin, PCD or PLY scans.")],
    receiver: Annotated[str, Option(metavar="X,Y,Z", help="The link's far end, in m in the sensor's frame.")],
    output: NewBag,
    transmitter: Annotated[str, Option(metavar="X,Y,Z", help="The near end, likewise.")] = "0,0,0",
    carrier: Annotated[float, Option(help="In Hz.")] = 28e9,
    lidar_frame: Annotated[
        LidarFrame | None, Option(help="The frame of the points, in files that state a viewpoint.")
    ] = None,
) -> None:
    """Scans without poses, each for a link from the sensor to one point."""
    from som_ros.recording.importers.clouds import convert_clouds

    ends = numbers(transmitter, "--transmitter", "X,Y,Z"), numbers(receiver, "--receiver", "X,Y,Z")
    frame = lidar_frame.value if lidar_frame else None
    print(convert_clouds(folder, output, *ends, carrier, frame), f"wrote {output}", sep="\n")
