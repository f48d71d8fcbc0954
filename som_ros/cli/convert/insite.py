"""`som convert insite`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.cli.options import NewBag


def insite(
    project: Annotated[
        Path, Argument(help="A project's folder, its .setup file, or the folder of one study area.")
    ],
    output: NewBag,
    links: Annotated[
        int, Option(min=1, max=50_000, metavar="N", help="How many, evenly spread among those with paths.")
    ] = 200,
    receivers: Annotated[
        int | None,
        Option(metavar="SET", help="Only this set of receivers: 5 for the results named *.r005.p2m."),
    ] = None,
) -> None:
    """A Wireless InSite project: its paths as truth, and LiDAR cast in its geometry."""
    from som_ros.importers.insite.convert import convert_insite

    print(convert_insite(project, output, links, receivers), f"wrote {output}", sep="\n")
