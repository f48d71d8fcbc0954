"""The site file's mounts in TF: those that hang from a frame, and the frames that sensors name.

A mount that TF has may be written as `{frame: zed_link}`. It is looked up on `/tf_static`, and its node waits
for that. A `position` and `rpy` beside `frame` correct it; for a camera, they then outrank the image's frame.

A camera's frame is taken as optical (right, down, forward) if its name says so, or if it is turned that way
from a frame above it, as an Azure Kinect's is. Failing both, it is whichever keeps the image's rows level. A
camera must stand still: when its link moves, its stage starts afresh.

Odometry may be in any frame that TF connects to the site's, and may track any frame that TF connects to the
terminal's, such as an IMU's. Among several vehicles, a frame is first looked up under the terminal's name, as
`car7/base_link`. A broadcast position may be in any frame that TF connects to the site's.

The mounts that name no `frame` are published on `/tf_static`, as `som_<site or vehicle>/camera` and so on. A
pole that has a `name` publishes `som_<site>/<name>/camera`.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.sensors import OPTICAL_AXES, Odometry
from som_ros.core.settings import validate
from som_ros.core.site import Mount, SensorMount, Site
from som_ros.core.site_sensors import SENSOR_KEYS, Sensor
from som_ros.core.transforms import FIXED_NAMES, TransformTree, mount_values

CAMERAS = "camera", "depth"
_VIEW_IN_OPTICAL = Pose(quaternion=Rotation.from_matrix(OPTICAL_AXES.T).as_quat())
_IN_HOUSING = np.radians(15)  # A lens is turned less than this in its housing; an Azure Kinect's, by 6.
_LEVEL = 0.2  # The sine of the tilt up to which an axis counts as level.
_ROUNDING = 1e-4  # m and rad, of a pose that a site file took from TF


def mounts_of(site: Site, vehicle: str = "") -> dict[str, tuple[str, Mount]]:
    """The roadside unit's mounts, or else one terminal's, by name: the frame that each is in, and itself."""
    found: dict[str, tuple[str, Mount | None]] = {}
    if not vehicle and site.rsu:
        found = {mount_name(name): (site.frame, mount) for name, (_, mount) in site.rsu.all_sensors.items()}
        found["beam_array"] = site.frame, site.rsu.beam_array
    elif site.v2x and (terminal := site.v2x.terminals.get(vehicle)):
        found = {"lidar": (terminal.frame, terminal.lidar), "pose": (site.frame, terminal.pose)}
    return {name: (parent, mount) for name, (parent, mount) in found.items() if mount}


def mount_name(sensor: str) -> str:
    """A roadside sensor's key in the site file."""
    return SENSOR_KEYS.get(sensor, ("", ""))[0] or sensor


def _kind_of(site: Site, vehicle: str, name: str) -> str:
    sensors = site.rsu.all_sensors if site.rsu and not vehicle else {}
    return sensors[name].kind if name in sensors else name


def _values_of(values: dict[str, Any], site: Site, vehicle: str, name: str) -> Any:
    """One of `mounts_of` within the site's plain values."""
    if vehicle:
        return values["v2x"]["terminals"][vehicle][name]
    first, others = SENSOR_KEYS.get(_kind_of(site, "", name), (name, ""))
    return values["rsu"][name] if name == first else values["rsu"][others][name]


def all_mounts(site: Site) -> list[Mount]:
    """Every pole's, and every terminal's."""
    found = [mounts_of(site.at_pole(pole.id)) for pole in site.poles]
    found += [mounts_of(site, name) for name in (site.v2x.terminals if site.v2x else ())]
    return [mount for mounts in found for _, mount in mounts.values()]


def mount_links(site: Site, vehicle: str, names: Collection[str]) -> tuple[Odometry, ...]:
    """Some mounts as TF links. The names are ours, as a frame of the robot's would get two parents."""
    pole = site.rsu and site.rsu.name
    prefix = f"som_{vehicle or (f'{site.name}/{pole}' if pole else site.name)}"
    links = tuple(
        Odometry(stamp_ns=0, frame=parent, child_frame=f"{prefix}/{name}", pose=mount.pose)
        for name, (parent, mount) in mounts_of(site, vehicle).items()
        if name in names and not mount.frame
    )
    if vehicle and len(links) == 2:  # A fixed terminal's LiDAR hangs from its pose.
        lidar, pose = links
        return pose, replace(lidar, frame=pose.child_frame)
    return links


def is_offset(mount: Mount) -> bool:
    """Whether a mount gives a pose within its TF frame, as `som calibrate` does to correct that."""
    return bool(mount.frame and any((*mount.position, *mount.rpy)))


def anchor(tree: TransformTree, parent: str, frame: str) -> Pose:
    """What the pose of a mount with a `frame` is relative to. An optical one is turned to look along x."""
    pose = tree.pose(parent, frame)
    if pose is None:
        raise SomError(f"TF has no fixed transform from {parent} to {frame}")
    return pose @ _VIEW_IN_OPTICAL if "optical" in frame else pose


def resolve_mounts(site: Site, tree: TransformTree, vehicle: str = "") -> Site:
    """The site with those of `mounts_of` that name a TF frame looked up. Raises if one is not there."""
    values = site.model_dump()
    for name, (parent, mount) in mounts_of(site, vehicle).items():
        if mount.frame:
            pose = anchor(tree, parent, mount.frame) @ mount.pose
            kind, own = _kind_of(site, vehicle, name), _values_of(values, site, vehicle, name)
            if kind in CAMERAS and not is_offset(mount) and "optical" not in mount.frame:
                pose = view_of(tree, mount.frame, pose)
            own |= mount_values(pose) | {"frame": None}
            if kind in ("lidar", "detections") and is_offset(mount) and not tree.children(mount.frame):
                own["child_frame"] = own["child_frame"] or mount.frame
    return validate(Site, values, "the mounts from TF")


def view_of(tree: TransformTree, frame: str, pose: Pose) -> Pose:
    """The pose that looks along x, of a camera whose frame has this pose in an upright one.

    An image's frame should be optical, but is often the body's, and not every name says which.
    """
    is_optical = _is_optical(tree, frame)
    if is_optical is None:  # Then the image's rows are level, and it does not look at the sky.
        x_up, y_up, z_up = pose.matrix[2]
        is_optical = z_up < 0 if max(abs(x_up), abs(y_up)) < _LEVEL else abs(x_up) < abs(y_up) > z_up
    return pose @ _VIEW_IN_OPTICAL if is_optical else pose


def _is_optical(tree: TransformTree, frame: str) -> bool | None:
    """As far as its name and its neighbours in TF tell."""
    if "optical" in frame:
        return True
    if any("optical" in name for name in tree.children(frame)):
        return False
    in_ancestors = (tree.pose(name, frame) for name in tree.ancestry(frame)[1:])
    turns = ((pose @ _VIEW_IN_OPTICAL).rotation.magnitude() for pose in in_ancestors if pose)
    return True if any(turn < _IN_HOUSING for turn in turns) else None


def unconnected(frame: str, parent: str, sensor: str, tree: TransformTree) -> SomError:
    root = tree.ancestry(frame)[-1]
    return SomError(
        f"TF does not connect {frame} to {parent}: publish the missing link or, if the site file's "
        f"{sensor} mount is that of {root}, add `child_frame: {root}` to it"
    )


def place_sensor(written: Site, resolved: Site, tree: TransformTree, name: str, frame: str) -> Site:
    """`resolved`, with the roadside camera or LiDAR of this name where the frame of its messages is."""
    kind, mount = resolved.need_rsu().all_sensors.get(name, ("", None))
    if kind == "detections" or not isinstance(mount, SensorMount) or is_offset(mounts_of(written)[name][1]):
        return resolved
    if frame in ("", resolved.frame, mount.child_frame):
        return resolved
    if kind == "lidar" and not is_scanned_from(resolved, tree, frame):
        return resolved
    if (pose := _in_tf(resolved, tree, name, frame, None)) is None:
        return resolved
    pose = view_of(tree, frame, pose) if kind in CAMERAS else pose
    change = mount.pose.inverse @ pose
    if max(*abs(change.position), change.rotation.magnitude()) < _ROUNDING:
        return resolved
    values = resolved.model_dump()
    _values_of(values, resolved, "", name).update(mount_values(pose))
    return validate(Site, values, f"TF's pose of {frame}")


def is_scanned_from(site: Site, tree: TransformTree, frame: str) -> bool:
    """Whether a roadside cloud in this frame is still in its LiDAR's own."""
    return frame != site.frame and not _own_terminal(site, frame) and is_lidars_own(tree, frame)


def is_lidars_own(tree: TransformTree, frame: str) -> bool:
    """As far as TF tells, of a LiDAR that stands still."""
    return frame not in tree.frames or (tree.is_lidar(frame) and not FIXED_NAMES.search(frame))


def frame_pose(site: Site, tree: TransformTree, name: str, frame: str, stamp_ns: int) -> Pose:
    """The pose in the site's frame of the frame that a message of a roadside sensor names."""
    _, mount = site.need_rsu().all_sensors.get(name, ("", None))
    if frame == site.frame or not (frame or mount):
        return Pose()
    if pose := _own_terminal(site, frame) or _in_tf(site, tree, name, frame, stamp_ns):
        return pose
    if mount is None:
        raise SomError(
            f"its frame {frame!r} is not the site's {site.frame!r}: connect the two in TF, "
            f"or give the site file `detections: {{{name}: {{position: ..., rpy: ...}}}}`"
        )
    return mount.pose @ _VIEW_IN_OPTICAL.inverse if "optical" in frame else mount.pose


def _own_terminal(site: Site, frame: str) -> Pose | None:
    """The pose of a pole that is a terminal too, if this is that terminal's frame."""
    terminal = site.v2x.terminals.get(site.need_rsu().id) if site.v2x else None
    is_own = terminal and terminal.pose and not terminal.pose.frame and terminal.frame == frame
    return terminal.pose.pose if is_own and terminal and terminal.pose else None


def _in_tf(site: Site, tree: TransformTree, name: str, frame: str, stamp_ns: int | None) -> Pose | None:
    """A frame's pose by TF and the mounts' `child_frame`, or None if neither knows the frame."""
    sensors = site.need_rsu().all_sensors
    pose = _through(tree, site.frame, sensors[name], frame) if name in sensors else None
    pose = pose or tree.pose(site.frame, frame, stamp_ns)
    for (
        sensor
    ) in sensors.values():  # Depth may come in the colour camera's frame, and objects in the LiDAR's.
        pose = pose or _through(tree, site.frame, sensor, frame)
    if pose is None and frame in tree.frames:
        raise unconnected(frame, site.frame, name, tree)
    return pose


def _through(tree: TransformTree, parent: str, sensor: Sensor, frame: str) -> Pose | None:
    """A frame's pose in the parent, if it is among those that a mount's `child_frame` places."""
    mount, is_camera = sensor.mount, sensor.kind in CAMERAS
    if not isinstance(mount, SensorMount):
        return None
    child = mount.child_frame
    if not child or (child not in tree.ancestry(frame) and tree.path(parent, frame) is not None):
        return None
    if (within := tree.pose(child, frame)) is None:
        return None
    is_optical = _is_optical(tree, child) if is_camera else "optical" in child
    return (mount.pose @ _VIEW_IN_OPTICAL.inverse if is_optical else mount.pose) @ within
