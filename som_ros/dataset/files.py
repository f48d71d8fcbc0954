"""Messages as ordinary files: JPEG, PNG and NumPy's .npz, which holds no pickle."""

from __future__ import annotations

import shutil
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geodesy import place_of
from som_ros.core.geometry import Array, azimuth_elevation, unit
from som_ros.core.messages import Csi, PathTruth, Stamped, VehiclePosition
from som_ros.core.sensors import Cloud, ColourImage, DepthImage, Odometry, Transforms
from som_ros.core.site import Rsu, save_site
from som_ros.graph.placement import Placement
from som_ros.recording.bag import SITE_FILE, Bag
from som_ros.recording.codec import decode
from som_ros.recording.placement import placed_site
from som_ros.recording.record import Record

_JPEG = b"\xff\xd8"  # How each one starts.
_SINGLE_REACH = 2.0**14  # m within which float32 resolves a millimetre. A cloud in UTM keeps float64.


class Files:
    """One run's. Each method gives what a sample then holds: a path from the data set's root, or a value."""

    def __init__(self, root: Path, run: str, bag: Bag) -> None:
        self._root, self._run, self._site = root, PurePosixPath("runs", run), placed_site(bag)
        self._frames = Placement(self._site, None)  # For positions that are not in the site's frame.
        for transforms in bag.read(topics.TF_STATIC.lstrip("/"), Transforms):
            self._frames.take(topics.TF_STATIC, transforms)

    def site(self) -> None:
        """With its codebooks beside it, so that the folder can be moved or shared."""
        poles = tuple(map(self._with_codebook, self._site.poles))
        own = {"rsu": poles[0], "other_poles": poles[1:] or None} if poles else {}
        save_site(self._site.model_copy(update=own), self.place(SITE_FILE))

    def _with_codebook(self, pole: Rsu) -> Rsu:
        if not pole.beam_array.codebook:
            return pole
        name = f"{pole.id}-codebook{Path(pole.beam_array.codebook).suffix}"
        shutil.copyfile(pole.beam_array.codebook, self.place(name))
        return pole.model_copy(update={"beam_array": pole.beam_array.model_copy(update={"codebook": name})})

    def place(self, *parts: str) -> Path:
        path = self._root.joinpath(self._run, *parts)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _bytes(self, folder: str, name: str, data: bytes) -> str:
        self.place(folder, name).write_bytes(data)
        return str(self._run / folder / name)

    def arrays(self, folder: str, number: int, **arrays: Any) -> str:
        name = f"{number:06d}.npz"
        # Only depth, with its holes and its steps of a millimetre, shrinks enough to be worth the time.
        (np.savez_compressed if "metres" in arrays else np.savez)(self.place(folder, name), **arrays)
        return str(self._run / folder / name)

    def input(self, record: Record, kind: type[Stamped], number: int) -> Any:
        """Raises SomError if the message is of no use."""
        stored = record.message()
        message, folder = decode(kind, stored), record.topic.partition("/image_raw")[0]
        if isinstance(message, ColourImage):
            bgr = cv2.cvtColor(message.pixels, cv2.COLOR_RGB2BGR)
            # A JPEG is copied only if a reader would get the same pixels from it.
            plain = cv2.imdecode(stored.data, cv2.IMREAD_COLOR) if bytes(stored.data[:2]) == _JPEG else None
            if plain is not None and np.array_equal(plain, bgr):
                return self._bytes(folder, f"{number:06d}.jpg", bytes(stored.data))
            return self._bytes(folder, f"{number:06d}.png", cv2.imencode(".png", bgr)[1].tobytes())
        if isinstance(message, DepthImage):
            return self.arrays(folder, number, metres=message.metres)
        if isinstance(message, Cloud):
            times = {} if message.times is None else {"times": message.times.astype(np.float32)}
            is_near = np.abs(message.points).max(initial=0) < _SINGLE_REACH
            points = message.points.astype(np.float32) if is_near else message.points
            return self.arrays(folder, number, points=points, frame=message.frame, **times)
        if isinstance(message, Csi):
            if not 0 < len(message.response) == len(message.subcarriers) * message.antennas:
                raise SomError("the CSI's response is not of its subcarriers and antennas")
            response = message.response.reshape(-1, message.antennas)
            return self.arrays(
                folder, number, response=response, subcarriers=message.subcarriers, carrier=message.carrier
            )
        if isinstance(message, VehiclePosition):
            placed = self._frames.take(topics.POSITION, message)
            assert isinstance(placed, VehiclePosition)
            return [*place_of(placed, self._site).tolist(), message.accuracy]
        assert isinstance(message, Odometry)
        return [*message.pose.position.tolist(), *message.pose.quaternion.tolist()]

    def paths(self, truth: PathTruth, number: int) -> str:
        return self.arrays(
            "paths",
            number,
            departures=azimuth_elevation(truth.departure_directions),
            arrivals=_arrivals(truth),
            **{
                name: getattr(truth, name)
                for name in ("gains", "delays", "dopplers", "points", "point_paths", "point_types")
            },
        )


def _arrivals(truth: PathTruth) -> Array:
    """Those stated, or else towards each path's last point."""
    if len(truth.arrivals):
        return truth.arrivals
    towards = np.tile(truth.tx_position, (len(truth.gains), 1))
    paths, last = np.unique(truth.point_paths[::-1], return_index=True)
    towards[paths] = truth.points[::-1][last]
    return azimuth_elevation(unit(towards - truth.rx_position))
