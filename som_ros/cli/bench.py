"""`som bench`."""

import json
import sys
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from som_ros.cli.options import AsJson
from som_ros.cli.tables import print_table
from som_ros.core.errors import SomError

_COLUMNS = "p50_ms", "p99_ms", "mean_ms", "peak_mb", "valid", "rate_hz", "frames_lost", "first_output_s"


class Part(str, Enum):
    BEAM = "beam"
    LIDAR = "lidar"
    CHANNEL = "channel"
    LIVE = "live"
    SCALING = "scaling"


def bench(
    as_json: AsJson = False,
    only: Annotated[list[Part] | None, Option(help="Run just this part. Repeat for more.")] = None,
    cores: Annotated[int, Option(min=1, help="Cores for each measurement, the references' too.")] = 1,
    length: Annotated[float, Option(min=0.01, max=100, help="Scales the number of samples.")] = 1.0,
    scan: Annotated[
        Path | None,
        Option(metavar="FILE", help="A LiDAR scan to thin to 48,000 points.  [default: a simulated one]"),
    ] = None,
) -> None:
    """Measure speed and memory beside the references. Run it on an idle machine."""
    import numpy as np

    from som_ros.bench.suite import PARTS, Plan
    from som_ros.core.progress import say
    from som_ros.graph.warm_up import warm_up
    from som_ros.importers.cloud_files import read_cloud

    if sys.platform != "linux":
        raise SomError("som bench pins its cores and reads its memory as only Linux can")
    points = read_cloud(scan) if scan else None
    plan, results = (
        Plan(cores, length, None if points is None else points[np.isfinite(points).all(axis=1)]),
        {},
    )
    if plan.scan is not None and not len(plan.scan):
        raise SomError(f"{scan} has no points")
    if set(only or Part) != {Part.BEAM}:
        warm_up()  # Or a measurement would have the compiler's time and memory in it.
    for part in only or Part:
        say(f"measuring {part.value}")
        results[part.value] = PARTS[part.value](plan)
        if not as_json:
            _print(part.value, results[part.value])
    if as_json:
        print(json.dumps({"cores": cores, **results}, indent=2, allow_nan=False))


def _print(part: str, figures: dict[str, Any]) -> None:
    rows = {name: row for name, row in figures.items() if isinstance(row, dict)}
    columns = [key for key in _COLUMNS if any(key in row for row in rows.values())]
    print_table(
        [[part, *columns], *([name, *(_cell(row.get(key)) for key in columns)] for name, row in rows.items())]
    )
    notes = [f"{name} was skipped: {row['skipped']}" for name, row in rows.items() if "skipped" in row]
    print(
        *notes,
        *(f"{name}: {_cell(value)}" for name, value in figures.items() if name not in rows),
        "",
        sep="\n",
        flush=True,
    )


def _cell(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}" if value >= 1000 else f"{value:.3g}"
