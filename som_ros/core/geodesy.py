"""Latitude and longitude to a site's frame."""

from __future__ import annotations

import numpy as np
from pymap3d import geodetic2enu

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.messages import VehiclePosition
from som_ros.core.site import Origin, Site

WGS84 = "wgs84"


def east_north(origin: Origin, latitude: float, longitude: float) -> Array:
    """Metres on the plane that touches the WGS 84 ellipsoid at the origin."""
    return np.array(geodetic2enu(latitude, longitude, 0.0, origin.latitude, origin.longitude, 0.0)[:2])


def place_of(fix: VehiclePosition, site: Site) -> Array:
    """A broadcast position's x and y in the site's frame."""
    if fix.frame.lower() != WGS84:
        if fix.frame.lstrip("/") != site.frame:
            raise SomError(f"the position's frame is {fix.frame!r}, and neither {site.frame!r} nor {WGS84!r}")
        return fix.position[:2]
    if site.origin is None:
        raise SomError("the position is a latitude and longitude, but the site file has no origin")
    if not (abs(fix.latitude) <= 90 and abs(fix.longitude) <= 360):
        raise SomError("the latitude or the longitude is not in degrees")
    return east_north(site.origin, fix.latitude, fix.longitude)
