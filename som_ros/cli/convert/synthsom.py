"""`som convert synthsom`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.cli.options import NewBag, numbers


def synthsom(
    source: Annotated[Path, Argument(metavar="DIR", help="A folder with one folder for each view.")],
    output: NewBag,
    poses: Annotated[
        Path | None, Option(metavar="FILE", help="A table of view, snapshot, x, y, z, roll, pitch and yaw.")
    ] = None,
    receiver: Annotated[
        str, Option(metavar="X,Y,Z", help="Without poses, each view's far end, in m in its LiDAR's frame.")
    ] = "20,0,1.5",
    carrier: Annotated[float, Option(help="The carrier frequency, in Hz.")] = 28e9,
) -> None:
    """The images and clouds of SynthSoM-V2I.

    The last number in a file's name is its snapshot, and snapshots are 50 ms apart. Radar and depth images,
    which have no scale, are skipped. A cloud with a viewpoint is refused. Without poses, each view has a link
    of its own to --receiver. With them, all views are linked.

    The table of poses has the columns `view`, `x`, `y`, `z` and `yaw`, and may have `roll`, `pitch` and
    `snapshot`: the LiDAR's pose in m and rad, with z up. A row without a snapshot holds throughout.
    Velocities come from the poses on either side. Angles over 2 pi are refused, and so are columns such as
    `roll_deg`, `qw` or `time`. Commas, semicolons or tabs separate the columns of this UTF-8 file, and
    decimals have a point.
    """
    from som_ros.importers.synthsom import convert_synthsom

    far_end = numbers(receiver, "--receiver", "X,Y,Z")
    print(convert_synthsom(source, output, poses, far_end, carrier), f"wrote {output}", sep="\n")
