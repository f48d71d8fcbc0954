"""The site file's mounts in TF: those that hang from a frame, and the frames that sensors name."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.sensors import OPTICAL_AXES, Odometry
from som_ros.core.settings import validate
from som_ros.core.site import Mount, SensorMount, Site
from som_ros.core.transforms import TransformTree, mount_values

CAMERAS = "camera", "depth"
_RSU_MOUNTS = *CAMERAS, "csi_array", "beam_array"
_VIEW_IN_OPTICAL = Pose(quaternion=Rotation.from_matrix(OPTICAL_AXES.T).as_quat())
_IN_HOUSING = np.radians(15)  # A lens is turned less than this in its housing; an Azure Kinect's, by 6.
_LEVEL = 0.2  # The sine of the tilt up to which an axis counts as level.
_ROUNDING = 1e-4  # m and rad, of a pose that a site file took from TF


def mounts_of(site: Site, vehicle: str = "") -> dict[str, tuple[str, Mount]]:
    """The roadside unit's mounts, or else one terminal's, by name: the frame that each is in, and itself."""
    found: dict[str, tuple[str, Mount | None]] = {}
    if not vehicle and site.rsu:
        found = {name: (site.frame, getattr(site.rsu, name)) for name in _RSU_MOUNTS}
    elif site.v2x and (terminal := site.v2x.terminals.get(vehicle)):
        found = {"lidar": (terminal.frame, terminal.lidar), "pose": (site.frame, terminal.pose)}
    return {name: (parent, mount) for name, (parent, mount) in found.items() if mount}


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
    if len(links) == 2:  # A fixed terminal's LiDAR hangs from its pose.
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
            if name in CAMERAS and not is_offset(mount) and "optical" not in mount.frame:
                pose = view_of(tree, mount.frame, pose)
            section = values["v2x"]["terminals"][vehicle] if vehicle else values["rsu"]
            section[name] |= mount_values(pose) | {"frame": None}
            if name == "lidar" and is_offset(mount) and not tree.children(mount.frame):
                section[name]["child_frame"] = section[name]["child_frame"] or mount.frame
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


def place_camera(written: Site, resolved: Site, tree: TransformTree, name: str, frame: str) -> Site:
    """`resolved`, with the camera of this name where the frame of its images is."""
    mounts = {each: mount for each in (name, *CAMERAS) if (mount := getattr(resolved.rsu, each))}
    if name not in mounts or is_offset(getattr(written.rsu, name)):
        return resolved
    if frame in ("", resolved.frame, mounts[name].child_frame):
        return resolved
    pose = _through(tree, resolved.frame, mounts[name], frame) or tree.pose(resolved.frame, frame)
    for mount in mounts.values():  # Depth may come in the colour camera's frame.
        pose = pose or _through(tree, resolved.frame, mount, frame)
    if pose is None:
        if frame in tree.frames:
            raise unconnected(frame, resolved.frame, name, tree)
        return resolved
    pose = view_of(tree, frame, pose)
    change = mounts[name].pose.inverse @ pose
    if max(*abs(change.position), change.rotation.magnitude()) < _ROUNDING:
        return resolved
    values = resolved.model_dump()
    values["rsu"][name] |= mount_values(pose)
    return validate(Site, values, f"TF's pose of {frame}")


def _through(tree: TransformTree, parent: str, camera: SensorMount, frame: str) -> Pose | None:
    """A frame's pose in the parent, if it is among those that a camera's `child_frame` places."""
    child = camera.child_frame
    if not child or (child not in tree.ancestry(frame) and tree.path(parent, frame) is not None):
        return None
    if (within := tree.pose(child, frame)) is None:
        return None
    is_optical = _is_optical(tree, child)
    return (camera.pose @ _VIEW_IN_OPTICAL.inverse if is_optical else camera.pose) @ within
