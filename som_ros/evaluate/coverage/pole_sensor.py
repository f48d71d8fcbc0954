"""The traffic that one range sensor of a pole sees, and its place in the scene."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from som_ros.beam.geometric import Geometric
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.messages import LidarFeatures, Outlines
from som_ros.core.site import Site
from som_ros.world.footing import ground_plane
from som_ros.world.geometry import Terrain
from som_ros.world.solids import SLOPE_X, SLOPE_Y, YAW, X, Y, Z
from som_ros.world.track_hulls import hulls_of
from som_ros.world.views import View


class PoleSensor:
    """It has a tracker to itself, whose tracks are therefore off by just the error of its stated mount.

    The scene learns that error as the recording goes on. So what is noted on the way is placed at the end.
    """

    def __init__(self, site: Site, name: str) -> None:
        pole, _, self._sensor = name.rpartition("/")
        self._site = site.at_pole(pole)
        self._scheme = Geometric(self._site, None)
        self._stamp_ns = self._time_ns = 0
        self._stated = Pose()
        self.view: View | None = None  # The last that fitted the scene.

    def track(self, outlines: Outlines, time_ns: int) -> None:
        if outlines.stamp_ns < self._stamp_ns:  # Its clock was set back.
            self._scheme = Geometric(self._site, None)
        with suppress(SomError):
            self._scheme.sense(self._sensor, outlines)
            self._stamp_ns, self._time_ns = outlines.stamp_ns, time_ns

    def register(self, scan: LidarFeatures, view: View) -> None:
        """`view` is the scan's, as the scene has placed it."""
        self._stated, self.view = Pose(scan.origin, scan.orientation), view

    def silence_ns(self, time_ns: int) -> int:
        return time_ns - self._time_ns

    def hulls_at(self, time_ns: int) -> Array:
        """(n, SOLID_COLUMNS) by the stated mount, at a time of the recorder's."""
        return hulls_of(self._scheme.tracks(self._stamp_ns + self.silence_ns(time_ns)))

    def placed(self, hulls: Array, view: View, terrain: Terrain) -> tuple[Array, View]:
        """Earlier hulls and a view, by the mount as it is now known. The hulls stand on the terrain."""
        assert self.view
        origin, axes, hulls = self.view.origin, self.view.axes, hulls.copy()
        hulls[:, [X, Y, Z]] = origin + self._stated.to_local(hulls[:, [X, Y, Z]]) @ axes.T
        ahead = axes @ self._stated.matrix[0]
        hulls[:, YAW] += np.arctan2(ahead[1], ahead[0])
        for hull in hulls:
            hull[Z], hull[SLOPE_X], hull[SLOPE_Y] = ground_plane(terrain, hull[X], hull[Y])
        return hulls, view._replace(origin=origin, axes=axes)
