"""The most that a message may hold. Each is well above real use, and more is refused at once."""

from __future__ import annotations

from som_ros.core.errors import SomError

MAX_PIXELS = 8192 * 4320
MAX_POINTS = 4_000_000
MAX_ANTENNAS = 1024
MAX_CSI_VALUES = 1 << 18  # subcarriers times antennas
MAX_OBJECTS = 300  # boxes, depth candidates or CSI paths in one message
MAX_VEHICLES = 256  # at one roadside unit
MAX_NAME = 64  # characters of a vehicle's id
MAX_RANGE = 2000.0  # m from a roadside unit
MAX_COORDINATE = 1e8  # m


def check_count(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise SomError(f"{count} {things} are more than the limit of {limit}")
