"""`som convert dair-v2x`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.cli.options import NewBag


def dair_v2x(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="DAIR-V2X-C: the folder of both sides, or that of one.")
    ],
    output: NewBag,
    batch: Annotated[
        str | None, Option(metavar="ID", help="The clip to convert, if the folder has several.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Of the errors in the simulated positions.")] = 0,
) -> None:
    """Real pole and car scans and images, with their labels as truth."""
    from som_ros.importers.dair_v2x.convert import convert_dair_v2x

    print(convert_dair_v2x(folder, output, batch, seed), f"wrote {output}", sep="\n")
