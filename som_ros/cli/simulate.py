"""`som simulate`."""

from enum import Enum
from typing import Annotated

from typer import Option, Typer

from som_ros.cli.options import NewBag
from som_ros.core.errors import SomError
from som_ros.core.files import refuse_existing

app = Typer(help="Make a ray-traced recording.")

SiteId = Annotated[int, Option(min=0, max=2**31, help="Decides the buildings, roads and mounts.")]
Seed = Annotated[int, Option(min=0, max=2**31, help="Decides the traffic, the light and the noise.")]
Frames = Annotated[int, Option(min=1, help="How many frames to record.")]


class Density(str, Enum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"


@app.command()
def street(
    output: NewBag,
    site_id: SiteId = 0,
    seed: Seed = 0,
    frames: Frames = 100,
    vehicles: Annotated[
        int | None, Option(min=1, max=20, help="How many have a radio.  [default: 4]")
    ] = None,
    paper: Annotated[
        bool, Option("--paper", help="MMFF-Net's setting: one car, five lanes, 10 ms slots.")
    ] = False,
) -> None:
    """A roadside unit with an RGB-D camera and a sub-6 GHz array, and passing vehicles."""
    refuse_existing(output)
    if paper and vehicles not in (None, 1):
        raise SomError("--paper has one vehicle")
    from som_ros.sim.street import simulate_street

    simulate_street(output, site_id=site_id, seed=seed, frames=frames, vehicles=vehicles or 4, paper=paper)
    print(f"wrote {output}")


@app.command()
def crossroad(
    output: NewBag,
    site_id: SiteId = 0,
    seed: Seed = 0,
    frames: Frames = 20,
    vehicles: Annotated[int, Option(min=2, max=20, help="How many have a LiDAR and a radio.")] = 4,
    density: Annotated[Density, Option(help="6, 12 or 20 vehicles in all.")] = Density.MEDIUM,
    reseed: Annotated[
        bool, Option("--reseed", help="Trace each link twice, to show the labels' noise.")
    ] = False,
) -> None:
    """Cars and buses with LiDAR at a junction, and a 28 GHz link between every two."""
    refuse_existing(output)
    from som_ros.sim.crossroad import simulate_crossroad

    simulate_crossroad(
        output,
        site_id=site_id,
        seed=seed,
        frames=frames,
        vehicles=vehicles,
        density=density.value,
        reseed=reseed,
    )
    print(f"wrote {output}")
