"""`som convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from som_ros.cli.options import NewBag
from som_ros.core.errors import SomError

app = Typer(help="Turn other recordings into a bag.")


@app.command()
def clouds(
    folder: Annotated[Path, Argument(metavar="DIR", help="KITTI .bin, nuScenes .pcd.bin, PCD or PLY scans.")],
    receiver: Annotated[str, Option(metavar="X,Y,Z", help="The link's far end, in m in the sensor's frame.")],
    output: NewBag,
    transmitter: Annotated[str, Option(metavar="X,Y,Z", help="The near end, likewise.")] = "0,0,0",
    carrier: Annotated[float, Option(help="In Hz.")] = 28e9,
) -> None:
    """Scans without poses, each for a link from the sensor to one point."""
    from som_ros.recording.importers.clouds import convert_clouds

    ends = _point(transmitter, "--transmitter"), _point(receiver, "--receiver")
    print(*convert_clouds(folder, output, *ends, carrier), f"wrote {output}", sep="\n")


def _point(text: str, option: str) -> tuple[float, float, float]:
    try:
        x, y, z = map(float, text.strip("()[] ").replace("\N{MINUS SIGN}", "-").split(","))
    except ValueError:
        raise SomError(f"{option} takes three numbers such as 30,-2,0.5, not {text!r}") from None
    return x, y, z
