"""`som coverage`."""

import json
import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.cli.options import AsJson, OtherSite, Pole, numbers
from som_ros.cli.tables import print_table

_ARRAYS = "coverage.npz"
_ROWS = {
    "area_m2": ("area (m2)", ".0f"),
    "power_known_share": ("power known", ".0%"),
    "median_power_dbm": ("  median (dBm)", ".1f"),
    "snr_over_0_db_share": ("  SNR over 0 dB", ".0%"),
    "blockage_known_share": ("time blocked known", ".0%"),
    "mean_blocked_share": ("  mean", ".1%"),
}


def coverage(
    bag: Annotated[
        Path, Argument(help="A recording with a pole's LiDAR or depth camera, or vehicles' LiDARs.")
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="A new folder.  [default: the bag's name, -coverage]"),
    ] = None,
    height: Annotated[
        float | None, Option(metavar="M", help="The antenna's height, in place of the site's.")
    ] = None,
    place: Annotated[str | None, Option(metavar="X,Y", help="Its position, in the site's frame.")] = None,
    heading: Annotated[float | None, Option(metavar="DEG", help="Its heading, from x towards y.")] = None,
    tilt: Annotated[float | None, Option(metavar="DEG", help="Its downtilt.")] = None,
    cell: Annotated[float, Option(metavar="M", help="A cell's side.")] = 2.0,
    reach: Annotated[float, Option("--range", metavar="M", help="The map's radius, up to 150.")] = 100.0,
    receiver_height: Annotated[
        float, Option(metavar="M", help="The receivers' height over the ground.")
    ] = 1.6,
    max_unseen: Annotated[
        float, Option(metavar="M", help="The longest stretch of a path through unobserved space.")
    ] = 2.0,
    duration: Annotated[float | None, Option(metavar="S", help="Use only the bag's first seconds.")] = None,
    site: OtherSite = None,
    pole: Pole = "",
    as_json: AsJson = False,
) -> None:
    """Map power, best beam and time blocked over the road, for the present mount or another."""
    from som_ros.core.files import staged
    from som_ros.core.progress import progress, say
    from som_ros.evaluate.coverage.mapping import coverage_of
    from som_ros.evaluate.coverage.request import Request
    from som_ros.recording.bag import Bag

    request = Request(
        place=None if place is None else numbers(place, "--place", "X,Y"),
        height=height,
        heading=heading,
        tilt=tilt,
        cell=cell,
        range=reach,
        receiver_height=receiver_height,
        max_unseen=max_unseen,
        duration=math.inf if duration is None else duration,
    )
    recording, output = Bag(bag, site), output or Path(f"{bag.resolve().name}-coverage")
    with staged(output) as folder:
        found = coverage_of(recording, request, pole)
        folder.mkdir()
        found.save(folder / _ARRAYS)
        from som_ros.evaluate.coverage.drawing import pictures_of  # Matplotlib would delay every refusal.

        for name, figure in progress(pictures_of(found).items(), "pictures"):
            figure.savefig(folder / f"{name}.png", dpi=110)
    summary = found.summary()
    if warning := found.warning():
        say(warning)
    if as_json:
        print(json.dumps(summary | {"sensors": found.sensors, "output": str(output)}, indent=2))
        return
    rows = [["", "seen ground", "driven on"]]
    for key, (label, form) in _ROWS.items():
        rows.append(
            [label, *("-" if part[key] is None else format(part[key], form) for part in summary.values())]
        )
    print_table(rows)
    print(f"\nFrom {found.duration:.1f} s of {', '.join(found.sensors)}. Wrote {output}.")
