"""`som calibrate`."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from som_ros.cli.options import AsJson, OtherSite, Pole
from som_ros.cli.tables import print_table

if TYPE_CHECKING:
    from som_ros.calibration.findings import Calibration


def calibrate(
    bag: Annotated[Path, Argument(help="A roadside unit's recording of traffic, best in both directions.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="SITE_FILE", help="The corrected site file, which must not exist."),
    ] = None,
    site: OtherSite = None,
    pole: Pole = "",
    as_json: AsJson = False,
) -> None:
    """Estimate a pole's mounts and clock offsets, and the CSI's phases and wiring."""
    from som_ros.calibration import procedure
    from som_ros.calibration.draft import save_corrected
    from som_ros.core.files import refuse_existing
    from som_ros.recording.bag import Bag

    if output:
        refuse_existing(output)
    recording = Bag(bag, site)
    found = procedure.calibrate(recording, pole)
    try:
        if output:
            save_corrected(found.site, recording.site_file, output)
    except OSError as error:  # The estimates took long, so they are shown all the same.
        _show(found, None, as_json=as_json)
        raise OSError(error.errno, error.strerror, output) from None
    _show(found, output, as_json=as_json)


def _show(found: "Calibration", output: Path | None, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(asdict(found) | {"site": output and str(output)}, indent=2))
        return
    rows = [["", "site file", "estimate", "std"]]
    for name, one in found.estimates.items():
        rows.append([name, *(_shown(value, one.unit) for value in (one.was, one.value, one.deviation))])
    print_table(rows)
    print()
    rows = [["fit", "samples", "inliers", "median residual"]]
    for name, fit in found.residuals.items():
        rows.append([name, str(fit.samples), f"{fit.explained:.0%}", _shown(fit.median, fit.unit)])
    print_table(rows)
    print(
        "",
        *(f"Not estimated: {name}, as {reason}." for name, reason in found.not_estimated.items()),
        *found.notes,
        f"Wrote {output}." if output else "Nothing was written; -o names a file for the corrected site.",
        sep="\n",
    )


def _shown(value: float | None, unit: str) -> str:
    if value is None:
        return "-"
    if not unit:
        return "yes" if value else "no"
    if unit == "s":
        return f"{1e3 * value:.1f} ms"
    return f"{math.degrees(value):.2f} deg" if unit == "rad" else f"{value:.3f} {unit}"
