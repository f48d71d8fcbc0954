"""What is really on a pole, and the site file that an installer writes of it with a tape measure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from som_ros.core.geometry import Array, Pose
from som_ros.core.site import BUNDLED, Rsu, Terminal, V2x
from som_ros.core.site_arrays import NOMINAL_RADIO
from som_ros.sim import csi, links
from som_ros.sim.junction.plan import STEP, Stand
from som_ros.sim.lidar import terminal_of
from som_ros.sim.vehicles import Vehicle

# The deviations of an installer's errors: m and rad on each axis, rad for each antenna, s for each clock.
POSITION_ERROR, ANGLE_ERROR, PHASE_ERROR, CLOCK_ERROR = 0.1, np.radians(2), np.radians(20), 0.01
_BRACKET_PLAY = 0.025  # rad by which a device is turned from where it should look, at most
_SLANT = round(np.pi / 4, 4)  # rad from the vertical, of each antenna of a crossed pair
_MOUNTS = "camera", "depth", "lidar", "csi_array", "beam_array"
_Values = dict[str, Any]


def equip(stand: Stand, name: str, rng: np.random.Generator) -> Rsu:
    """A pole as it truly is. The stereo camera gives colour and depth, from one place and one clock."""
    head = Pose.from_rpy(stand.foot + np.array([0, 0, stand.height]), (0, 0, stand.yaw))

    def mount(offset: tuple[float, float, float], tilt: float) -> _Values:
        rpy = np.array([0, tilt * stand.pitch, stand.yaw]) + rng.uniform(-_BRACKET_PLAY, _BRACKET_PLAY, 3)
        return {"position": head.apply(np.array(offset)).round(3).tolist(), "rpy": rpy.round(4).tolist()}

    camera, sub6 = mount((0.35, 0, 0), 1.0), _csi_array(rng)
    sub6["phase_offsets"] = rng.normal(0, PHASE_ERROR, int(sub6["antennas"])).round(4).tolist()
    clocks = _clocks(("camera", "lidar", "csi", "position", "report"), rng)
    return Rsu.model_validate(
        {
            "name": name,
            "slot": STEP,
            "road_height": round(float(stand.foot[2]), 3),
            "camera": camera,
            "detector": BUNDLED,
            "depth": camera,
            "lidar": mount((0.5, 0, -0.35), 0.0),
            "csi_array": mount((0.3, 0.25, 0.3), 0.5) | sub6,
            "beam_array": mount((0.3, -0.2, 0.25), 0.5) | NOMINAL_RADIO,
            "clock_offsets": clocks | {"depth": clocks["camera"]},
        }
    )


def _csi_array(rng: np.random.Generator) -> _Values:
    """A line of 4 or 8 vertical antennas, or one or two rows of four crossed pairs."""
    columns, rows, is_crossed = ((4, 1, False), (8, 1, False), (4, 1, True), (4, 2, True))[rng.integers(4)]
    if not is_crossed:
        return {"antennas": columns, "carrier": csi.CARRIER}
    antennas = list(product((-_SLANT, _SLANT), range(rows), range(columns)))
    return {
        "antennas": len(antennas),
        "carrier": csi.CARRIER,
        "elements": [(0, column / 2, row / 2) for _, row, column in antennas],
        "slants": [slant for slant, _, _ in antennas],
    }


def equip_vehicle(vehicle: Vehicle, rng: np.random.Generator) -> Terminal:
    """A vehicle with a LiDAR as it truly is: the bracket has play, and each source its own clock."""
    values = terminal_of(vehicle).model_dump()
    values["lidar"]["rpy"] = rng.uniform(-_BRACKET_PLAY, _BRACKET_PLAY, 3).round(4).tolist()
    return Terminal.model_validate(values | {"clock_offsets": _clocks(("lidar", "odometry"), rng)})


def _clocks(sources: Sequence[str], rng: np.random.Generator) -> dict[str, float]:
    return dict(zip(sources, rng.normal(0, CLOCK_ERROR, len(sources)).round(4).tolist(), strict=True))


class Installer:
    """Measures what is there. One without `rng` makes no error, and says so."""

    def __init__(self, rng: np.random.Generator | None) -> None:
        self._rng = rng

    def pole(self, true: Rsu) -> Rsu:
        values = true.model_dump() | self._clocks()
        for name in _MOUNTS:
            values[name] = values["camera"] if name == "depth" else self._mount(values[name])
        values["road_height"] = self._read(true.road_height, POSITION_ERROR)
        values["csi_array"]["phase_accuracy"] = self._accuracy(PHASE_ERROR)
        if self._rng:
            values["csi_array"]["phase_offsets"] = None
        return Rsu.model_validate(values)

    def vehicle(self, true: Terminal) -> Terminal:
        values = true.model_dump() | self._clocks()
        values["lidar"] = self._mount(values["lidar"])
        values["antenna"] = self._read(true.antenna, POSITION_ERROR)
        return Terminal.model_validate(values | {"antenna_accuracy": self._accuracy(POSITION_ERROR)})

    def _mount(self, true: _Values) -> _Values:
        return true | {
            "position": self._read(true["position"], POSITION_ERROR),
            "rpy": self._read(true["rpy"], ANGLE_ERROR),
            "position_accuracy": self._accuracy(POSITION_ERROR),
            "rpy_accuracy": self._accuracy(ANGLE_ERROR),
        }

    def _clocks(self) -> _Values:
        return {"clock_accuracy": self._accuracy(CLOCK_ERROR)} | (
            {"clock_offsets": None} if self._rng else {}
        )

    def _read(self, true: Sequence[float] | Array | float, deviation: float) -> Any:
        return self._rng.normal(true, deviation, np.shape(true)).round(3).tolist() if self._rng else true

    def _accuracy(self, deviation: float) -> float:
        return round(float(deviation), 3) if self._rng else 0.0


def v2x_of(poles: Sequence[Rsu], vehicles: Mapping[str, Terminal]) -> V2x:
    """The links from each pole to each vehicle that has a LiDAR, and between those."""
    pairs = *product((pole.id for pole in poles), vehicles), *combinations(vehicles, 2)
    terminals = {pole.id: _as_terminal(pole) for pole in poles} | dict(vehicles)
    return V2x(carrier=links.CARRIER, terminals=terminals, links=pairs)


def _as_terminal(pole: Rsu) -> Terminal:
    """Its frame is the site's, so that the mounts keep their numbers."""
    offset = (pole.clock_offsets or {}).get("lidar")
    return Terminal.model_validate(
        {
            "pose": {"position": (0, 0, 0), "rpy": (0, 0, 0), "position_accuracy": 0, "rpy_accuracy": 0},
            "antenna": pole.beam_array.position,
            "antenna_accuracy": pole.beam_array.position_accuracy,
            "lidar": pole.lidar,
            "clock_offsets": None if offset is None else {"lidar": offset},
            "clock_accuracy": pole.clock_accuracy,
        }
    )
