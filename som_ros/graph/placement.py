"""A stage's site, kept in step with TF and with the frames that its cameras' messages name."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.messages import CameraFeatures, Stamped, Status, VehiclePosition
from som_ros.core.mounts import mounts_of, place_camera, resolve_mounts
from som_ros.core.sensors import ColourImage, DepthImage, Odometry, Transforms, Unreadable
from som_ros.core.site import Site
from som_ros.core.transforms import MAX_FRAMES, TransformTree, has_moved

_CAMERAS: dict[type[Stamped], str] = {ColourImage: "camera", CameraFeatures: "camera", DepthImage: "depth"}


class Placement:
    def __init__(self, site: Site, carrier: str | None) -> None:
        """`carrier` has the mounts that are used: a terminal, "" for the roadside unit, or None."""
        self._written, self._carrier = site, carrier
        self._mounts = {} if carrier is None else mounts_of(site, carrier)
        self._tree = TransformTree()
        self._links: dict[str, Odometry] = {}  # By child, as the tree has them.
        self._static: set[str] = set()
        self._frames: dict[str, str] = {}  # That each camera's last message named.
        self._watched: set[str] = set()  # Links on which the mounts depend.
        self._faults: dict[str, str] = {}
        self.site: Site | None = None  # With every mount placed,
        self.waiting = ""  # or why not.
        self._place()

    @property
    def static(self) -> Transforms:
        """All that has come on /tf_static."""
        return Transforms(
            stamp_ns=0, links=tuple(link for name, link in self._links.items() if name in self._static)
        )

    def take(self, port: str, message: Stamped) -> Stamped:
        """Learn from a message, and give it back as the stage should have it."""
        if isinstance(message, Transforms):
            if port == topics.TF_STATIC or self._carrier == "":  # A vehicle's own stage follows /tf.
                self._take_links(message, static=port == topics.TF_STATIC)
        elif isinstance(message, VehiclePosition):
            frame = message.frame.lstrip("/")
            if frame != self._written.frame and (pose := self._tree.pose(self._written.frame, frame)):
                position = pose.apply(np.append(message.position[:2], np.nan_to_num(message.position[2])))
                return replace(message, frame=self._written.frame, position=position)
        elif (name := _CAMERAS.get(type(message))) and getattr(message, "status", None) != Status.INVALID:
            if self._frames.get(name) != (frame := message.frame.lstrip("/")):
                self._frames[name] = frame
                self._place()
            if name in self._faults:
                return Unreadable(stamp_ns=message.stamp_ns, reason=self._faults[name])
        return message

    def _take_links(self, message: Transforms, *, static: bool) -> None:
        links = tuple(link for link in message.links if static or self._is_news(link))
        if not links:
            return
        self._tree.add(replace(message, links=links), static=True)
        self._links |= {link.child_frame: link for link in links}
        self._links = dict(list(self._links.items())[-MAX_FRAMES:])
        self._static |= {link.child_frame for link in links if static}
        self._static &= self._links.keys()
        self._place()

    def _is_news(self, link: Odometry) -> bool:
        """Some drivers repeat their fixed links on /tf, where anybody's moving ones are too."""
        known = self._links.get(link.child_frame)
        if known is None or known.frame != link.frame:
            return True
        return link.child_frame in self._watched and has_moved(known.pose, link.pose)

    def _place(self) -> None:
        site, self._faults = self._written, {}
        framed = [mount.frame for _, mount in self._mounts.values() if mount.frame]
        named = (*framed, *self._frames.values())
        self._watched = {name for frame in named for name in self._tree.ancestry(frame)}
        if framed and not self._links:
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
