"""A ViWi download as a roadside unit's bag.

- There are 3 passes, as `car_1`, `car_2` and so on, or 1 if there is only one frame at each x. The car drifts
  to an adjacent lane in 5% of slots, and around missing frames.
- A slot is one step of the grid at 8.979 m/s, which is 10 ms. A short stretch is slowed to last 1 s, and a
  sparse one sped up to 0.2 s a slot.
- CSI has 8 antennas at 3.5 GHz, 32 of 64 subcarriers in 80 MHz, 15 paths and no noise. Two echoes are set 2
  to 5 dB under the direct path and three 5 to 10 dB. Without a direct path the gains stay as traced.
- The beam array has 32 antennas along the road, at the carrier in params.mat or else 60 GHz.
- Depth: planar, to 65.535 m. Farther pixels become unknown and are counted.
- Truth: the wireless user's position, and the car's box in the fitted camera, less what the depth shows to be
  hidden.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from som_ros.core.errors import SomError
from som_ros.core.files import refuse_existing
from som_ros.core.geometry import Array
from som_ros.core.progress import progress
from som_ros.core.settings import validate
from som_ros.core.site import BUNDLED, Site
from som_ros.importers.summary import Summary
from som_ros.importers.viwi import radio
from som_ros.importers.viwi.calibration import calibrate
from som_ros.importers.viwi.camera import Calibration
from som_ros.importers.viwi.choice import SAME_POLE, Choice, choose_camera, choose_radio
from som_ros.importers.viwi.drives import Drives
from som_ros.importers.viwi.files import Frames, Place, index
from som_ros.importers.viwi.options import ViwiOptions
from som_ros.importers.viwi.slots import SlotWriter
from som_ros.recording.bag import write_bag

_SAME_PLACE = 0.02  # m; the grid's step is 0.09 m
_USUAL_CARRIER = 60e9


def convert_viwi(source: Path, output: Path, options: ViwiOptions) -> Summary:
    """Write passes of the car. The site does not depend on the seed, so one model serves every seed."""
    refuse_existing(output)
    summary = Summary()
    cameras, wireless = index(source, summary)
    choice = choose_radio(cameras, wireless, options, summary)
    given = None if options.station is None else np.array(options.station)
    station = choice.radio.locate(given, summary) if choice.radio else np.array(options.station)
    number = options.camera or choice.camera or choose_camera(cameras, station, options)
    frames = _frames_of(number, cameras, options, summary)
    summary.found(
        f"{len(frames.images)} images and {len(frames.depths)} depth maps of camera {number}, "
        f"for station {choice.bs}"
    )
    users = _users_at(frames.images, choice.radio.places, summary) if choice.radio else {}
    drives = Drives(users or frames.images, options.speed, summary)
    calibration = calibrate(frames, options, summary)
    apart = np.linalg.norm(calibration.view.pose.position - station)
    if choice.is_guess and not options.camera and apart > SAME_POLE:
        raise SomError(
            f"the channels are of a station {apart:.0f} m from camera {number}, so not of station "
            f"{choice.bs}; generate them for that station, or pair them with --camera"
        )

    name = f"viwi-bs{choice.bs}-camera{number}"
    site = _site(name, choice, station, calibration, drives, bool(frames.depths), options.seed, summary)
    passes = options.passes or drives.usual_passes
    lanes, gains = (np.random.default_rng([options.seed, stream]) for stream in range(2))
    stops = list(drives.stops(passes, lanes))
    with write_bag(output, site) as bag:
        writer = SlotWriter(bag, frames, calibration, options, summary)
        for stop in progress(stops, "converting"):
            antenna = np.append(stop.place, calibration.view.size[2] + 0.1)
            if choice.radio:
                antenna = choice.radio.places[users[stop.place]]
                paths = choice.radio.paths(users[stop.place], station)
                writer.csi(stop, paths, antenna - station, None if choice.radio.is_sub6 else gains)
            writer.frame(stop, antenna, drives.speed)
    summary.found(
        f"{len(drives.lanes)} lanes, for {passes} x {len(stops) // passes} slots of {drives.slot:g} s, "
        f"{writer.blocked} of them without a line of sight"
    )
    summary.skipped(
        "frames that no pass drives through",
        count=len(users or frames.images) - len({s.place for s in stops}),
    )
    return summary


def _frames_of(number: int, cameras: dict[int, Frames], options: ViwiOptions, summary: Summary) -> Frames:
    if number not in cameras:
        raise SomError(f"camera {number} has no images: choose --camera from {', '.join(map(str, cameras))}")
    frames = cameras[number]
    for other in cameras.keys() - {number}:
        summary.skipped(
            f"files of camera {other}, as a bag has one camera (--camera)", count=len(cameras[other])
        )
    depths = {place: file for place, file in frames.depths.items() if place in frames.images}
    summary.skipped("depth maps without an image", count=len(frames.depths) - len(depths))
    if options.depth == "none":
        summary.skipped("depth maps, as asked", count=len(depths))
        depths = {}
    if flags := sorted(Counter(frames.flags.values()).items()):
        summary.found("blockage flags: " + ", ".join(f"{flag} on {count} images" for flag, count in flags))
    return replace(frames, depths=depths)


def _users_at(places: Collection[Place], users: Array, summary: Summary) -> dict[Place, int]:
    """The wireless user at each place that has one."""
    distances, nearest = KDTree(users[:, :2]).query(list(places))
    paired = {
        p: int(user) for p, user, far in zip(places, nearest, distances > _SAME_PLACE, strict=True) if not far
    }
    if not paired:
        raise SomError(
            f"no image is at a wireless user's place: the nearest is {distances.min():.2f} m off; "
            "are both of one scenario?"
        )
    for x, y in sorted(set(places) - set(paired)):
        summary.skipped("images without a wireless user", f"x {x:g}, y {y:g}")
    summary.skipped(
        "wireless users without an image of this camera", count=len(users) - len(set(paired.values()))
    )
    return paired


def _site(
    name: str,
    choice: Choice,
    station: Array,
    calibration: Calibration,
    drives: Drives,
    has_depth: bool,
    seed: int,
    summary: Summary,
) -> Site:
    carrier = choice.carrier
    if carrier is None:
        summary.assumed(f"a millimetre-wave carrier of {_USUAL_CARRIER / 1e9:g} GHz")
    summary.assumed(f"both arrays along the road, and a sub-6 GHz carrier of {radio.CARRIER / 1e9:g} GHz")
    facing = np.copysign(np.pi / 2, np.mean(drives.lanes) - station[1])
    array = {"position": station.round(3).tolist(), "rpy": (0, 0, float(facing))}
    camera = {"position": calibration.view.pose.position.tolist(), "rpy": calibration.rpy.tolist()}
    rsu = {
        "slot": drives.slot,
        "camera": camera,
        "detector": BUNDLED,
        "depth": camera if has_depth else None,
        "csi_array": array | {"antennas": radio.ANTENNAS, "carrier": radio.CARRIER},
        "beam_array": array | {"antennas": 32, "carrier": carrier or _USUAL_CARRIER},
    }
    source = {"kind": "simulated", "description": "ViWi, with the drift and CSI of MMFF-Net", "seed": seed}
    return validate(Site, {"format_version": 1, "name": name, "source": source, "rsu": rsu}, "the site")
