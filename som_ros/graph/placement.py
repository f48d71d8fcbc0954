"""A stage's site, kept in step with TF and with the frames that its cameras' messages name."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import Pose
from som_ros.core.messages import CameraFeatures, Stamped, Status, VehiclePosition
from som_ros.core.mounts import mounts_of, place_camera, resolve_mounts
from som_ros.core.sensors import ColourImage, DepthImage, Transforms, Unreadable
from som_ros.core.site import Site
from som_ros.core.transforms import TransformTree, has_moved

_CAMERAS: dict[type[Stamped], str] = {ColourImage: "camera", CameraFeatures: "camera", DepthImage: "depth"}


class Placement:
    def __init__(self, site: Site, carrier: str | None) -> None:
        """`carrier` has the mounts that are used: a terminal, "" for the roadside unit, or None."""
        self._written, self._carrier = site, carrier
        self._mounts = {} if carrier is None else mounts_of(site, carrier)
        self._tree = TransformTree()
        self._framed = [mount.frame for _, mount in self._mounts.values() if mount.frame]
        self._frames: dict[str, str] = {}  # That each camera's last message named.
        self._used: dict[tuple[str, str], Pose | None] = {}  # The links on which the mounts depend.
        self._faults: dict[str, str] = {}
        self.site: Site | None = None  # With every mount placed,
        self.waiting = ""  # or why not.
        self._place()

    @property
    def static(self) -> Transforms:
        return self._tree.static

    def take(self, port: str, message: Stamped) -> Stamped:
        """Learn from a message, and give it back as the stage should have it."""
        if isinstance(message, Transforms):
            if port == topics.TF_STATIC or self._carrier == "":  # A vehicle's own stage follows /tf.
                self._tree.add(message, static=port == topics.TF_STATIC)
                if port == topics.TF_STATIC or self._has_changed(message):
                    self._place()
        elif isinstance(message, VehiclePosition):
            frame, wanted = message.frame.lstrip("/"), self._written.frame
            if frame != wanted and (pose := self._tree.pose(wanted, frame, message.stamp_ns)):
                position = pose.apply(np.append(message.position[:2], np.nan_to_num(message.position[2])))
                return replace(message, frame=wanted, position=position)
        elif (name := _CAMERAS.get(type(message))) and getattr(message, "status", None) != Status.INVALID:
            if self._frames.get(name) != (frame := message.frame.lstrip("/")):
                self._frames[name] = frame
                self._place()
            if name in self._faults:
                return Unreadable(stamp_ns=message.stamp_ns, reason=self._faults[name])
        return message

    def _links(self) -> list[tuple[str, str]]:
        """Each link above a frame that a mount or a camera names, as parent and child. A root is its own."""
        chains = (self._tree.ancestry(frame) for frame in (*self._framed, *self._frames.values()))
        return [link for chain in chains for link in zip([*chain[1:], chain[-1]], chain, strict=True)]

    def _has_changed(self, message: Transforms) -> bool:
        """Some drivers repeat their fixed links on /tf, where anybody's moving ones are too."""
        used = ((self._used.get((link.frame, link.child_frame)), link.pose) for link in message.links)
        return self._used.keys() != set(self._links()) or any(
            old and has_moved(old, new) for old, new in used
        )

    def _place(self) -> None:
        site, framed, self._faults = self._written, self._framed, {}
        self._used = {link: self._tree.pose(*link) for link in self._links()}
        if framed and not self._tree.frames:
            self.waiting = f"nothing on {topics.TF_STATIC} places {', '.join(framed)}"
            return
        try:
            site = resolve_mounts(site, self._tree, self._carrier or "") if framed else site
        except SomError as error:
            self.site, self.waiting = None, str(error)
            return
        for name, frame in self._frames.items():
            try:
                site = place_camera(self._written, site, self._tree, name, frame)
            except SomError as error:
                self._faults[name] = str(error)
        self.site, self.waiting = self.site if site == self.site else site, ""
