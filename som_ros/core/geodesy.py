"""Latitude and longitude to a site's frame."""

from __future__ import annotations

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.messages import VehiclePosition
from som_ros.core.site import Origin, Site

WGS84 = "wgs84"
_RADIUS, _ECCENTRICITY_SQUARED = 6378137.0, 6.69437999014e-3


def east_north(origin: Origin, latitude: float, longitude: float) -> Array:
    """Metres on the plane that touches the WGS 84 ellipsoid at the origin."""
    lat, lon = np.radians([[origin.latitude, latitude], [0.0, longitude - origin.longitude]])
    normal = _RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(lat) ** 2)
    outward, east = normal * np.cos(lat) * [np.cos(lon), np.sin(lon)]
    upward = normal * (1 - _ECCENTRICITY_SQUARED) * np.sin(lat)
    north = np.cos(lat[0]) * (upward[1] - upward[0]) - np.sin(lat[0]) * (outward[1] - outward[0])
    return np.array([east[1], north])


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
