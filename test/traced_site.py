"""A small bag of two poles, whose paths are worked out in closed form."""

import numpy as np
from helpers import ns

from som_ros.core import topics
from som_ros.core.messages import BeamReport, PathTruth, SiteTruth, VehiclePosition, VehicleTruth
from som_ros.core.site import Site
from som_ros.recording.bag import Bag, write_bag

FRAMES, BLOCKED = 30, range(15, 20)
POLES = {"rsu": (0, 0, 6), "rsu2": (4, 0, 6)}
WALL = np.array([[20.0, -14, 3]])
PANEL = {"antennas": 128, "rows": 8, "beams": 32, "elevation_beams": 8}


def site_of(yaw=0.0, array=PANEL):
    first, second = (
        {"name": name, "beam_array": {"position": place, "rpy": (0, 0.2, yaw), "carrier": 28e9, **array}}
        for name, place in POLES.items()
    )
    return Site.model_validate({"format_version": 1, "name": "two", "rsu": first, "other_poles": [second]})


def antenna(time):
    return np.array([25, 8 * time - 10, 1.7])


def paths(pole, frame):
    """Free space or, while a bus is in the first pole's way, a wall's echo that is 10 dB weaker."""
    here, there = np.array(POLES[pole], float), antenna(frame / 10)
    points = WALL[: int(pole == "rsu" and frame in BLOCKED)]
    return PathTruth(
        stamp_ns=ns(frame / 10),
        tx_id=pole,
        rx_id="car",
        tx_position=here,
        rx_position=there,
        gains=np.array([8.5e-4 / np.linalg.norm(there - here) / 10 ** (len(points) / 2)]),
        delays=np.array([1e-7]),
        dopplers=np.zeros(1),
        points=points,
        point_paths=np.zeros(len(points), int),
        point_types=np.ones(len(points)),
    )


def write_two_poles(path):
    """Its site file has both arrays 0.1 rad off. Positions are exact, but 70 ms late and out of phase."""
    with write_bag(path, site_of(0.1)) as writer:
        writer.write(topics.TRUTH_SITE, ns(0), SiteTruth(stamp_ns=ns(0), site=site_of().model_dump_json()))
        for frame in range(FRAMES):
            time = frame / 10
            traffic = VehicleTruth(
                stamp_ns=ns(time),
                vehicle_ids=("car",),
                connected=np.ones(1),
                antennas=antenna(time)[None],
                velocities=np.array([[0, 8.0, 0]]),
            )
            writer.write(topics.TRUTH_VEHICLES, ns(time), traffic)
            fix = VehiclePosition(
                stamp_ns=ns(time + 0.04),
                frame="map",
                vehicle_id="car",
                position=antenna(time + 0.04),
                accuracy=0.3,
            )
            report = BeamReport(
                stamp_ns=ns(time), vehicle_id="car", beams=np.arange(2), powers_db=np.zeros(2)
            )
            for pole, prefix in ("rsu", ""), ("rsu2", "rsu2/"):
                writer.write(topics.TRUTH_PATHS, ns(time), paths(pole, frame))
                writer.write(prefix + topics.POSITION, ns(time + 0.11), fix)
                writer.write(prefix + topics.REPORT, ns(time), report)
    return Bag(path)
