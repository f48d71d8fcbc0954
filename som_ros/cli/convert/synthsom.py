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
    carrier: Annotated[float, Option(help="In Hz.")] = 28e9,
) -> None:
    """The images and clouds of SynthSoM-V2I."""
    from som_ros.importers.synthsom import convert_synthsom

    far_end = numbers(receiver, "--receiver", "X,Y,Z")
    print(convert_synthsom(source, output, poses, far_end, carrier), f"wrote {output}", sep="\n")
