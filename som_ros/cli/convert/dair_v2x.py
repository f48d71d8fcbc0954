"""`som convert dair-v2x`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.cli.options import Detector, NewBag


def dair_v2x(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="DAIR-V2X-C: the folder of both sides, or that of one.")
    ],
    output: NewBag,
    batch: Annotated[
        str | None, Option(metavar="ID", help="The clip to convert, if the folder has several.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The seed of the simulated position errors.")] = 0,
    detector: Detector = None,
) -> None:
    """Real pole and car scans and images, with their labels as truth.

    The folder holds `infrastructure-side`, `vehicle-side` or both, or is one of them. A bag is one batch,
    which is one clip. Where several have scans or images, the command lists them and asks for `--batch`.
    Frames that are listed but missing are skipped and counted. A malformed scan, label or calibration stops
    the conversion, and leaves no bag. DAIR-V2X-I and DAIR-V2X-V have no poses; `som convert clouds` reads
    their scans.

    The data set has no radio, so a 16 by 8 array and position broadcasts are simulated. The positions are 1
    to 2 m off and 50 to 100 ms late. Beams come from the LiDAR and the positions. `--detector` adds the
    camera, with the offset of its clock. There are no true paths, so no channel is scored.
    """
    from som_ros.importers.dair_v2x.convert import convert_dair_v2x

    print(convert_dair_v2x(folder, output, batch, seed, detector), f"wrote {output}", sep="\n")
