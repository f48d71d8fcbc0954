"""A junction's traffic, recorded by the street's equipment: camera, fine depth, CSI and linear arrays."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from recordings import OUT

from som_ros.core import topics
from som_ros.core.messages import Csi, Stamped
from som_ros.core.site import Rsu, Site
from som_ros.core.spread import Spread
from som_ros.recording.bag import Bag, write_bag
from som_ros.sim import csi, links
from som_ros.sim.camera import RgbdCamera, fine_depth
from som_ros.sim.junction.csi import JunctionSounder
from som_ros.sim.junction.installation import Installer, equip
from som_ros.sim.junction.passage import TICKS
from som_ros.sim.junction.place import make_place
from som_ros.sim.run import FRAME, Run, frame_time, vehicle_truth
from som_ros.sim.world import World

_FRAMES = 100


def _streets_equipment(pole: Rsu) -> Rsu:
    """Exactly mounted, on one clock, and without a LiDAR."""
    values = Installer(None).pole(pole).model_dump() | {"lidar": None, "clock_offsets": None}
    for name, antennas, carrier in (
        ("csi_array", csi.ANTENNAS, csi.CARRIER),
        ("beam_array", 32, links.CARRIER),
    ):
        mount = getattr(pole, name).model_dump(include={"position", "rpy"})
        values[name] = mount | {"antennas": antennas, "carrier": carrier}
    return Rsu.model_validate(values)


def corners(data: Path, spread: Spread, *, validation: bool) -> dict[str, list[Bag]]:
    """The bags of two sets. Those that are missing are made."""
    folder = OUT / "bags" / ("streets-validation" if validation else "streets-test")
    simulated, recorded = ((124, 125, 128), (108, 109)) if validation else ((204, 206, 207, 228), (208, 209))
    tracks = dict.fromkeys(simulated) | dict.fromkeys(recorded, data / "tracks" / "crossing.csv")
    paths = {site: folder / f"corner{site}" for site in tracks}
    list(spread(_simulate, [(path, site, tracks[site]) for site, path in paths.items() if not path.exists()]))
    return {
        "Corners": [Bag(paths[site]) for site in simulated],
        "Corners, recorded traffic": [Bag(paths[site]) for site in recorded],
    }


def _simulate(path: Path, site_id: int, tracks: Path | None) -> None:
    run = Run("junction", site_id, 0)
    place = make_place(run, _FRAMES, 1, tracks, None)
    traffic, connected = place.traffic
    rsu = _streets_equipment(equip(place.stands[0], "rsu", run.site_rng()))
    assert rsu.camera
    world = World(place.scenery, [passage.vehicle for passage in traffic], links.CARRIER)
    camera = RgbdCamera(rsu.camera.pose, run.rng("light"), fine_depth)
    sounder = JunctionSounder(world, rsu.need_csi_array(), run.rng("csi"))
    source = run.source(f"{place.description}, with the street's equipment")
    with write_bag(
        path, Site(format_version=1, name=run.site_name, frame=FRAME, source=source, rsu=rsu)
    ) as bag:
        for frame in range(_FRAMES):
            now, motions = frame_time(frame, rsu.slot), [passage.at(frame * TICKS) for passage in traffic]
            world.place([motion.pose if motion else None for motion in motions])
            present = [(index, motion) for index, motion in enumerate(motions) if motion]
            present.sort(key=lambda each: traffic[each[0]] not in connected)
            passages, shot = [traffic[index] for index, _ in present], camera.shoot(world)
            radios = sum(passage in connected for passage in passages)
            truth = vehicle_truth(
                now,
                [passage.name for passage in passages],
                [passage.vehicle for passage in passages],
                [motion for _, motion in present],
                radios,
                shot.boxes[[index for index, _ in present]],
            )
            heard: list[Csi] = (
                sounder.sound(now, truth.vehicle_ids[:radios], truth.antennas[:radios]) if radios else []
            )
            kinds = tuple(passage.vehicle.kind for passage in passages)
            messages: list[tuple[str, Stamped]] = [
                *camera.messages(shot, now, "camera_optical"),
                *((topics.CSI, each) for each in heard),
                (topics.TRUTH_VEHICLES, replace(truth, kinds=kinds)),
            ]
            for topic, message in messages:
                bag.write(topic, now, message)
