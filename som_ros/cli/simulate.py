"""`som simulate`."""

import pkgutil
import shutil
import uuid
from enum import Enum
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from typer import Option, Typer

from som_ros.cli.options import Jobs, Scheduler
from som_ros.core.errors import SomError
from som_ros.core.files import refuse_existing
from som_ros.core.limits import MAX_JUNCTION_FRAMES

app = Typer(help="Make ray-traced recordings.")
_SIMULATORS = {
    "street": "som_ros.sim.street:simulate_street",
    "crossroad": "som_ros.sim.crossroad:simulate_crossroad",
    "junction": "som_ros.sim.junction.recording:simulate_junction",
}

Output = Annotated[
    Path, Option("--output", "-o", metavar="BAG", help="The bag to write or, for several, a folder for them.")
]
SiteIds = Annotated[
    list[str] | None,
    Option(
        "--site-id",
        metavar="N",
        help="The seed of the buildings, roads and mounts. Repeat, or give 1-8.  [default: 0]",
    ),
]
Seeds = Annotated[
    list[str] | None,
    Option(
        "--seed",
        metavar="N",
        help="The seed of the traffic, light and noise. Repeat, or give 1-8.  [default: 0]",
    ),
]
Frames = Annotated[int, Option(min=1, help="How many frames to record.")]


class Density(str, Enum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


@app.command()
def street(
    output: Output,
    site_ids: SiteIds = None,
    seeds: Seeds = None,
    frames: Frames = 100,
    vehicles: Annotated[
        int | None, Option(min=1, max=20, help="How many have a radio.  [default: 4]")
    ] = None,
    paper: Annotated[
        bool, Option("--paper", help="MMFF-Net's setting: one car, five lanes, 10 ms slots.")
    ] = False,
    shuttle: Annotated[
        bool,
        Option("--shuttle", help="One car that passes to and fro, 32 frames a pass, for `som calibrate`."),
    ] = False,
    viwi: Annotated[
        bool,
        Option("--viwi", help="As --paper, on ViWi's grid: one light for all seeds, and no holes in depth."),
    ] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """A roadside unit with an RGB-D camera and a sub-6 GHz array, and passing vehicles."""
    if (paper or viwi) + shuttle + (vehicles not in (None, 1)) > 1:
        raise SomError("--paper and --shuttle each have one vehicle, and do not go together")
    options = {"frames": frames, "vehicles": vehicles or 4, "paper": paper, "shuttle": shuttle}
    _simulate_all("street", output, site_ids, seeds, options | {"viwi": viwi}, jobs, scheduler)


@app.command()
def crossroad(
    output: Output,
    site_ids: SiteIds = None,
    seeds: Seeds = None,
    frames: Frames = 20,
    vehicles: Annotated[int, Option(min=2, max=20, help="How many have a LiDAR and a radio.")] = 4,
    density: Annotated[Density, Option(help="6, 12 or 20 vehicles in all.")] = Density.MEDIUM,
    reseed: Annotated[
        bool, Option("--reseed", help="Trace each link twice, to show the labels' noise.")
    ] = False,
    paper: Annotated[
        bool, Option("--paper", help="The scatterer paper's setting: frames 10 ms apart, and exact poses.")
    ] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Cars and buses with LiDAR at a junction, and a 28 GHz link between every two."""
    options = {"frames": frames, "vehicles": vehicles, "density": density.value, "reseed": reseed}
    _simulate_all("crossroad", output, site_ids, seeds, options | {"paper": paper}, jobs, scheduler)


@app.command()
def junction(
    output: Output,
    site_ids: SiteIds = None,
    seeds: Seeds = None,
    frames: Annotated[
        int, Option(min=1, max=MAX_JUNCTION_FRAMES, help="How many frames to record, at 10 Hz.")
    ] = 100,
    tracks: Annotated[
        Path | None, Option(metavar="CSV", help="Replay an INTERACTION file in place of SUMO's traffic.")
    ] = None,
    scene: Annotated[
        str | None,
        Option(metavar="FILE", help="A scene's XML file, or a city of Sionna RT's such as munich."),
    ] = None,
    poles: Annotated[int, Option(min=1, max=4, help="How many roadside units.")] = 1,
    ideal: Annotated[
        bool, Option("--ideal", help="Write the true site file, without survey errors.")
    ] = False,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Poles and city traffic with every sensor, and ray-traced 28 GHz paths as truth."""
    options = {
        "frames": frames,
        "tracks": tracks and tracks.absolute(),
        "scene": str(Path(scene).absolute()) if scene and Path(scene).is_file() else scene,
        "poles": poles,
        "ideal": ideal,
        "jobs": 1 if scheduler or len(_runs(site_ids, seeds)) > 1 else jobs,  # One bag can use two.
    }
    _simulate_all("junction", output, site_ids, seeds, options, jobs, scheduler)


def _simulate_all(
    scenario: str,
    output: Path,
    site_ids: list[str] | None,
    seeds: list[str] | None,
    options: dict[str, Any],
    jobs: int | None,
    scheduler: str | None,
) -> None:
    from som_ros.core.spread import spread_over

    runs = _runs(site_ids, seeds)
    paths = [output / f"site{site}-seed{seed}" if len(runs) > 1 else output for site, seed in runs]
    for path in paths:
        refuse_existing(path)
    # A worker that is killed cannot tidy up, so what is unfinished lies in a folder that we remove.
    scratch = paths[0].absolute().with_name(f".partial-{uuid.uuid4().hex}")
    tasks = [
        (scenario, path.absolute(), scratch, options | {"site_id": site, "seed": seed})
        for path, (site, seed) in zip(paths, runs, strict=True)
    ]
    try:
        for path, _ in zip(paths, spread_over(jobs, scheduler)(_simulate, tasks), strict=True):
            print(f"wrote {path}", flush=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _simulate(scenario: str, path: Path, scratch: Path, options: dict[str, Any]) -> None:
    pkgutil.resolve_name(_SIMULATORS[scenario])(scratch / path.name, **options)
    refuse_existing(path)
    (scratch / path.name).rename(path)


def _runs(site_ids: list[str] | None, seeds: list[str] | None) -> list[tuple[int, int]]:
    return list(product(_numbers(site_ids, "--site-id"), _numbers(seeds, "--seed")))


def _numbers(given: list[str] | None, option: str) -> list[int]:
    found: dict[int, None] = {}
    for text in ",".join(given or ["0"]).split(","):
        ends = [int(end) if end.strip().isdecimal() else -1 for end in text.split("-")]
        if len(ends) > 2 or not 0 <= ends[0] <= ends[-1] <= min(ends[0] + 10_000, 2**31):
            raise SomError(f"{option} takes a whole number from 0, or a range such as 1-8, not {text!r}")
        found |= dict.fromkeys(range(ends[0], ends[-1] + 1))
    return list(found)
