"""One batch into a bag. The data set has no radio, so the array and the positions are simulated."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from som_ros.core.geometry import Pose
from som_ros.core.settings import validate
from som_ros.core.site import Site
from som_ros.importers.clouds import fixed_point
from som_ros.importers.dair_v2x.calibration import stated_offset
from som_ros.importers.dair_v2x.car import NAME, Car
from som_ros.importers.dair_v2x.images import write_images
from som_ros.importers.dair_v2x.index import Batch, read_batch
from som_ros.importers.dair_v2x.pole import CARRIER, Pole
from som_ros.importers.dair_v2x.truth import Traffic
from som_ros.importers.drives import MAP, kerbside
from som_ros.importers.summary import Summary
from som_ros.recording.bag import write_bag


def convert_dair_v2x(
    folder: Path, output: Path, batch_id: str | None = None, seed: int = 0, detector: str | None = None
) -> Summary:
    summary = Summary()
    batch = read_batch(folder, batch_id, summary)
    pole = Pole(batch.pole, summary) if batch.pole else None
    car = Car(batch.car, pole.world if pole else None, summary) if batch.car else None
    # The truth is what the pole's sensors could know, so the car's labels are not added to the pole's.
    labelled, carrier = batch.pole or batch.car, pole or car
    assert labelled
    assert carrier
    traffic = Traffic(labelled, carrier.pose_of, summary)
    if batch.pole and car:
        traffic.recognise(NAME, car.drive)
        summary.assumed("the pole's labels as the truth, without the car's or the cooperative ones")
        if offsets := list(filter(None, (stated_offset(batch.pole, frame) for frame in batch.pole.frames))):
            shifts = f"shifts of the pole towards the car, of up to {max(offsets):.2f} m (relative_error)"
            summary.skipped(shifts, count=len(offsets))
    if pole and any(track.is_roofed for track in traffic.tracks.values()):
        metres, radians = traffic.jitter(pole.lidar.position)
        summary.found(f"labels {metres:.2f} m rms from their tracks, or {radians:.4f} rad from the pole")
    if pole:
        pole.set_up_camera(detector, traffic.tracks.values())
    with write_bag(output, _site(batch, pole, car, carrier.world, seed, summary)) as bag:
        if batch.pole and pole:
            pole.write_scans(bag)
            write_images(bag, batch.pole, "", summary)
            traffic.write_positions(bag, seed)
        if car:
            car.write(bag)
        traffic.write_truth(bag, at_pole=pole is not None)
    return summary


def _site(batch: Batch, pole: Pole | None, car: Car | None, world: Pose, seed: int, summary: Summary) -> Site:
    terminals: dict[str, Any] = {"rsu": pole.terminal} if pole else {}
    if car:
        terminals[NAME] = car.terminal
    if car and not pole:
        motions = list(car.drive)
        terminals["receiver"] = fixed_point(kerbside(motions[len(motions) // 2]))
        summary.assumed("a receiver beside the middle of the car's drive, since there is no pole")
    simulated = "the array and the vehicles' broadcast positions are" if pole else "the receiver is"
    summary.assumed(f"a radio, which the data set lacks: {simulated} simulated")
    x, y, z = -world.position
    description = (
        f"DAIR-V2X-C, batch {batch.name}. Scans, images and poses are measured, and the labels are by the "
        f"DAIR-V2X authors; {simulated} simulated. The origin is at {x:.2f}, {y:.2f}, {z:.2f} in its world."
    )
    values = {
        "format_version": 1,
        "name": f"dair-v2x-{batch.crossing or batch.name}",  # So that a crossing's clips are one site.
        "frame": MAP,
        "source": {"kind": "measured", "description": description, "seed": seed},
        "rsu": pole.rsu if pole else None,
        "v2x": {"carrier": CARRIER, "terminals": terminals, "links": [tuple(terminals)] if car else []},
    }
    return validate(Site, values, "the calibration")
