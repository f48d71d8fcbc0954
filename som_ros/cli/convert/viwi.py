"""`som convert viwi`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.cli.options import NewBag, numbers

_POSE = "X,Y,Z,ROLL,PITCH,YAW"


class Depth(str, Enum):
    AUTO = "auto"
    PLANAR = "planar"
    RADIAL = "radial"
    NONE = "none"


def viwi(
    source: Annotated[Path, Argument(metavar="DIR", help="One scenario's images, depth and wireless data.")],
    output: NewBag,
    bs: Annotated[int | None, Option(min=1, help="The station.  [default: the one with most images]")] = None,
    camera: Annotated[int | None, Option(min=1, help="The camera.  [default: the station's]")] = None,
    wireless: Annotated[
        Path | None, Option(metavar="PATH", help="The raw files' folder, or the generator's file.")
    ] = None,
    speed: Annotated[float | None, Option(help="In m/s.  [default: 8.979 on the full grid]")] = None,
    passes: Annotated[int | None, Option(min=1, help="Drives along the road.  [default: 3]")] = None,
    seed: Annotated[int, Option(min=0, help="The seed of the lane changes and the sub-6 GHz gains.")] = 0,
    station: Annotated[str | None, Option(metavar="X,Y,Z", help="In m, in place of the fit.")] = None,
    camera_pose: Annotated[
        str | None, Option(metavar=_POSE, help="In m and rad as in a site file, in place of the fit.")
    ] = None,
    fov: Annotated[
        float | None, Option(help="The horizontal field of view in rad, in place of the fit.")
    ] = None,
    depth: Annotated[Depth, Option(help="Along the optical axis, along each ray, or left out.")] = Depth.AUTO,
    depth_scale: Annotated[
        float | None, Option(help="Metres in a unit of depth.  [default: the power of ten that fits]")
    ] = None,
    depth_channel: Annotated[int, Option(min=0, help="Which of a depth map's channels to take.")] = 0,
    sky: Annotated[float | None, Option(help="A stored depth that means no return.")] = None,
) -> None:
    """A ViWi scenario or MMFF-Net's samples, as drives past a roadside unit."""
    from som_ros.core.settings import validate
    from som_ros.importers.viwi.convert import convert_viwi
    from som_ros.importers.viwi.options import ViwiOptions

    pose = None if camera_pose is None else numbers(camera_pose, "--camera-pose", _POSE)
    values = {
        "bs": bs,
        "camera": camera,
        "wireless": wireless,
        "speed": speed,
        "passes": passes,
        "seed": seed,
        "station": None if station is None else numbers(station, "--station", "X,Y,Z"),
        "camera_pose": pose and {"position": pose[:3], "rpy": pose[3:]},
        "fov": fov,
        "depth": depth.value,
        "depth_scale": depth_scale,
        "depth_channel": depth_channel,
        "sky": sky,
    }
    summary = convert_viwi(source, output, validate(ViwiOptions, values, "the options"))
    print(summary, f"wrote {output}", sep="\n")
