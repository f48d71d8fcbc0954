"""A first guess at each depth camera's height and tilt. The tracker cannot start from one that is far off."""

from __future__ import annotations

from itertools import islice

import numpy as np

from som_ros.calibration.draft import Draft
from som_ros.calibration.findings import Calibration
from som_ros.calibration.road import Road, fit_road
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.sensors import CameraInfo, DepthImage
from som_ros.core.transforms import mount_values
from som_ros.recording.bag import Bag
from som_ros.recording.codec import decode_or_flag
from som_ros.recording.replay import read_events
from som_ros.world.tracker.installation import Installation

_IMAGES = 21
_ONE_HOUSING = 0.3  # m between a colour and a depth camera that move together
_GUESSED_ANGLE = 0.15  # rad. A mount that states no better accuracy was not measured.
_CONTRADICTED = 3.5  # deviations between the site file and the road


def level_cameras(bag: Bag, draft: Draft, result: Calibration) -> dict[str, Array]:
    """Gives the deviations of height and of tilt of the cameras that it has moved."""
    moved: dict[str, Array] = {}
    sensors = draft.placed.need_rsu().all_sensors
    for name in (name for name, sensor in sensors.items() if sensor.kind == "depth"):
        if (stream := bag.stream_of(topics.of_sensor(name, topics.DEPTH))) is None:
            result.not_estimated[f"{name} height and tilt"] = "the bag has none of its images"
            continue
        mount = draft.mount(name)
        roll, pitch, yaw = mount_values(old := mount.pose)["rpy"]
        stated = np.array([mount.position_accuracy or 0.0, mount.rpy_accuracy or 0.0])
        is_measured = stated.all() and stated[1] < _GUESSED_ANGLE
        try:
            road = _road(bag, name, stream, roll)
        except SomError:
            if is_measured:  # The road may be too uneven for a plane, and the mount right all the same.
                continue
            raise
        installation, road_height = Installation(draft.placed), draft.placed.need_rsu().road_height
        unknown = installation.prior_deviations[installation.road_columns[:2]]  # of the road itself
        deviations = np.hypot([road.deviations[0], road.deviations[1:].max()], unknown)
        changes = road.stance - [old.position[2] - road_height, roll, pitch]
        misses = np.array([abs(changes[0]), np.abs(np.angle(np.exp(1j * changes[1:]))).max()])
        if is_measured and (misses < _CONTRADICTED * np.hypot(stated, deviations)).all():
            continue

        result.residuals["road" if name == "depth" else f"{name} road"] = road.residual
        new = Pose.from_rpy([*old.position[:2], road_height + road.stance[0]], [*road.stance[1:], yaw])
        for other in (other for other, sensor in sensors.items() if sensor.kind == "camera"):
            pose = draft.mount(other).pose
            if other not in moved and np.linalg.norm(pose.position - old.position) < _ONE_HOUSING:
                draft.move(other, new @ old.inverse @ pose)
                moved[other] = deviations
                result.notes.append(f"{other} is taken to share the housing of {name}, and moved with it.")
        draft.move(name, new)
        moved[name] = deviations
        if misses[0] > _CONTRADICTED * max(deviations[0], 0.05):
            result.notes.append(f"Check the arrays' heights, as that of {name} was wrong.")
    return moved


def _road(bag: Bag, name: str, stream: str, roll: float) -> Road:
    bag.check_type(stream, DepthImage)
    infos = (
        event.message for event in read_events(bag, {topics.of_sensor(name, topics.DEPTH_INFO): CameraInfo})
    )
    info = next((each for each in infos if isinstance(each, CameraInfo)), None)
    records = islice(bag.records([stream]), 0, None, -(-bag.count([stream]) // _IMAGES))
    images = (decode_or_flag(DepthImage, record.message()) for record in records)
    return fit_road((image for image in images if isinstance(image, DepthImage)), info, roll)
