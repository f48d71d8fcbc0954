"""The site file as it is being corrected: the user's own form of it, and its mounts in the site's frame."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.files import staged
from som_ros.core.geometry import Pose
from som_ros.core.mounts import CAMERAS, anchor, frame_pose, is_scanned_from, mount_name, mounts_of
from som_ros.core.settings import read_yaml, validate
from som_ros.core.site import BUNDLED, Mount, Site, save_site
from som_ros.core.site_sensors import SENSOR_KEYS
from som_ros.core.transforms import mount_values
from som_ros.recording.bag import Bag
from som_ros.recording.placement import BagFrames

_DECIMALS = 5  # of m and rad


class Draft:
    """Of a bag with one pole. Mounts go by the tracker's names: the sensors', and `beam_array`."""

    def __init__(self, bag: Bag) -> None:
        self._tf, self.written = BagFrames(bag), bag.site
        self.placed = self._tf.place(bag.site)
        # The sensors that measure in the site's frame, which no mount in the file can correct.
        self.held = {name for name in self.placed.need_rsu().all_sensors if not self._follows_mount(name)}

    def mount(self, name: str) -> Mount:
        return mounts_of(self.placed)[mount_name(name)][1]

    def move(self, name: str, pose: Pose) -> None:
        """Put a mount at a pose in the site's frame. One that hangs from TF goes on doing so."""
        if frame := mounts_of(self.written)[mount_name(name)][1].frame:
            pose = anchor(self._tf.tree, self.placed.frame, frame).inverse @ pose
        values = {key: np.round(numbers, _DECIMALS).tolist() for key, numbers in mount_values(pose).items()}
        own = self._tf.named.get(
            name, ""
        )  # Or else TF, where it knows this frame, would undo the correction.
        self.change(name, values | ({"child_frame": own} if own not in ("", self.placed.frame) else {}))

    def change(self, name: str, changes: dict[str, Any]) -> None:
        """Set fields of a mount or, with no name, of the pole."""
        values = self.written.model_dump()
        section, sensor = values["rsu"], self.written.need_rsu().all_sensors.get(name)
        if sensor and mount_name(name) != SENSOR_KEYS[sensor.kind][0]:
            section = section[SENSOR_KEYS[sensor.kind][1]]
        (section[mount_name(name)] if name else section).update(changes)
        self.written = validate(Site, values, "bad fit: the corrected site")
        self.placed = self._tf.place(self.written)

    def _follows_mount(self, name: str) -> bool:
        site, tree, frame = self.placed, self._tf.tree, self._tf.named.get(name, "")
        kind, mount = site.need_rsu().all_sensors[name]
        if mount is None or kind in (*CAMERAS, "csi") or not frame:
            return mount is not None
        if kind == "lidar":
            return frame == getattr(mount, "child_frame", None) or is_scanned_from(site, tree, frame)
        try:
            origin = frame_pose(site, tree, name, frame, 0).position
        except SomError:
            return False
        return frame != site.frame and np.allclose(origin, mount.position, atol=1e-3)


def save_corrected(site: Site, source: Path, path: Path) -> None:
    """Write a new site file. A file that the one at `source` names relatively is named from its place."""
    values = site.model_dump()
    written, poles = ([each["rsu"], *(each.get("other_poles") or ())] for each in (read_yaml(source), values))
    files = [(old, new, "detector") for old, new in zip(written, poles, strict=False)]
    files += [(old["beam_array"], new["beam_array"], "codebook") for old, new, _ in files]
    with staged(path) as partial:
        for old, new, key in files:
            if new[key] not in (None, BUNDLED) and not Path(old[key]).expanduser().is_absolute():
                file = Path(new[key])
                name = os.path.relpath(file.parent.resolve() / file.name, path.parent.resolve())
                new[key] = f"./{name}" if name == BUNDLED else name
        save_site(validate(Site, values, "the corrected site"), partial)
