"""`som convert clouds`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.cli.convert.airsim import LidarFrame
from som_ros.cli.options import NewBag, numbers
from som_ros.core.errors import SomError


class PoseFrame(str, Enum):
    LIDAR = "lidar"
    CAMERA = "camera"


def clouds(
    folder: Annotated[Path, Argument(metavar="DIR", help="KITTI .bin, nuScenes .pcd.bin, PCD or PLY scans.")],
    output: NewBag,
    receiver: Annotated[
        str | None,
        Option(metavar="X,Y,Z", help="The link's far end, in m in the sensor's frame or that of --poses."),
    ] = None,
    transmitter: Annotated[
        str, Option(metavar="X,Y,Z", help="The near end, in m in the sensor's frame.")
    ] = "0,0,0",
    carrier: Annotated[float, Option(help="The carrier frequency, in Hz.")] = 28e9,
    lidar_frame: Annotated[
        LidarFrame | None,
        Option(help="The frame of the points, in files that state a viewpoint or have --poses."),
    ] = None,
    poses: Annotated[
        Path | None, Option(metavar="FILE", help="The sensor's trajectory, in KITTI's or TUM's layout.")
    ] = None,
    pose_frame: Annotated[
        PoseFrame | None, Option(help="Whose poses they are, where their motion does not tell.")
    ] = None,
    rate: Annotated[
        float | None, Option(min=0.1, max=1000, help="Scans a second, if nothing gives times.  [default: 10]")
    ] = None,
) -> None:
    """Scans, alone or with a trajectory, for a link from the sensor to one point.

    Points are in metres from the sensor, with z up. nuScenes' axes are kept, so its x is to the right. Those
    within 2.5 m, seen from above, are taken for the sensor's own vehicle. Times come from times.txt,
    timestamps.txt or the files' names. A malformed file stops the conversion.

    Without --poses, nothing is tracked, remembered or deskewed. With it, paths keep their ids and have
    Doppler shifts, from the poses 0.1 s to either side. The receiver is then 3 m to the right of the middle
    scan, unless given. A KITTI row is a 3 x 4 matrix, row by row. A TUM row is t x y z qx qy qz qw.
    """
    from som_ros.importers.clouds import convert_clouds, convert_drive
    from som_ros.importers.scan_poses import PoseFile

    near = numbers(transmitter, "--transmitter", "X,Y,Z")
    far = None if receiver is None else numbers(receiver, "--receiver", "X,Y,Z")
    frame = lidar_frame.value if lidar_frame else None
    if poses:
        source = PoseFile(poses, pose_frame.value if pose_frame else None, rate)
        summary = convert_drive(folder, output, source, near, far, carrier, frame)
    elif pose_frame or rate:
        raise SomError("--pose-frame and --rate go with --poses")
    elif far is None:
        raise SomError("scans without --poses need --receiver X,Y,Z")
    else:
        summary = convert_clouds(folder, output, near, far, carrier, frame)
    print(summary, f"wrote {output}", sep="\n")
