"""`som convert airsim`."""

import math
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.cli.options import NewBag, numbers
from som_ros.core.errors import SomError


class Depth(str, Enum):
    PLANAR = "planar"
    PERSPECTIVE = "perspective"


class LidarFrame(str, Enum):
    WORLD = "world"
    SENSOR = "sensor"


def airsim(
    source: Annotated[
        Path, Argument(help="A recording's folder or airsim_rec.txt, or a bag from the ROS 2 wrapper.")
    ],
    output: NewBag,
    settings: Annotated[
        Path | None, Option(metavar="FILE", help="settings.json, if not in or beside the recording.")
    ] = None,
    lidar: Annotated[Path | None, Option(metavar="DIR", help="Cloud files, if not in the recording.")] = None,
    lidar_frame: Annotated[LidarFrame | None, Option(help="In place of the settings' DataFrame.")] = None,
    depth: Annotated[Depth | None, Option(help="What PFM files hold whose names do not say.")] = None,
    flip_depth: Annotated[
        bool, Option("--flip-depth", help="The PFM files have their bottom row first.")
    ] = False,
    rsu: Annotated[
        str | None,
        Option(
            metavar="NAME[/CAMERA]", help="The fixed vehicle or external camera at the roadside, or none."
        ),
    ] = None,
    road_height: Annotated[
        float | None, Option(help="The road's height above AirSim's origin, in m.")
    ] = None,
    carrier: Annotated[
        float | None, Option(help="The carrier in Hz. --insite needs it; otherwise it is 28e9.")
    ] = None,
    insite: Annotated[
        Path | None, Option(metavar="DIR", help="Wireless InSite's runs, for truth and CSI.")
    ] = None,
    table: Annotated[
        Path | None,
        Option(metavar="FILE", help="Columns run, receiver, stamp, vehicle, if not DIR/runs.csv."),
    ] = None,
    transform: Annotated[
        str | None,
        Option(metavar="X,Y,Z,YAW", help="InSite's origin and x axis, as in settings.json: NED and degrees."),
    ] = None,
    reach: Annotated[float, Option(min=0.01, help="How far a path may end from its vehicle, in m.")] = 3.0,
    tx_power: Annotated[
        float | None, Option(help="InSite's power plus antenna gains in dBm, if not to be fitted.")
    ] = None,
    csi_carrier: Annotated[
        float | None, Option(min=1e6, help="The carrier of the roadside unit's runs in Hz, if it differs.")
    ] = None,
    antennas: Annotated[int, Option(help="Antennas of the array that CSI is made for.")] = 8,
) -> None:
    """An AirSim recording, with Wireless InSite's paths if there are any."""
    from som_ros.importers.airsim.convert import convert_airsim
    from som_ros.importers.airsim.options import Options

    radio = {"--table": table, "--transform": transform, "--tx-power": tx_power, "--csi-carrier": csi_carrier}
    for name, value in (radio | {"--reach": reach, "--road-height": road_height}).items():
        if isinstance(value, float) and not math.isfinite(value):
            raise SomError(f"{name} must be finite")
        if name in radio and value is not None and not insite:
            raise SomError(f"{name} needs --insite")
    options = Options(
        settings=settings,
        lidar=lidar,
        lidar_frame=lidar_frame.value if lidar_frame else None,
        depth=depth.value if depth else None,
        flip_depth=flip_depth,
        rsu=rsu,
        road_height=road_height,
        carrier=carrier,
        insite=insite,
        table=table,
        transform=None if transform is None else numbers(transform, "--transform", "X,Y,Z,YAW"),
        reach=reach,
        tx_power=tx_power,
        csi_carrier=csi_carrier,
        antennas=antennas,
    )
    print(convert_airsim(source, output, options), f"wrote {output}", sep="\n")
