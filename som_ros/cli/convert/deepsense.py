"""`som convert deepsense`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from som_ros.cli.options import Detector, NewBag


def deepsense(
    source: Annotated[Path, Argument(help="A folder with tables or .npy arrays, one table, or a .zip.")],
    output: NewBag,
    scenario: Annotated[int | None, Option(min=1, help="Which, if the source has several.")] = None,
    tables: Annotated[
        list[Path] | None, Option(metavar="PATH", help="An index or boxes kept elsewhere. Repeat for more.")
    ] = None,
    rate: Annotated[
        float | None, Option(min=1, max=1000, help="Rows a second.  [default: the tables' times, or 10]")
    ] = None,
    raw_gps: Annotated[
        bool, Option("--raw-gps", help="Take unit2_loc even if unit2_loc_cal is there.")
    ] = False,
    detector: Detector = None,
) -> None:
    """Measured 60 GHz sweeps with GPS, and boxes where there are any."""
    from som_ros.importers.deepsense.convert import Options, convert_deepsense

    options = Options(scenario, tables or [], rate, raw_gps, detector)
    print(convert_deepsense(source, output, options), f"wrote {output}", sep="\n")
