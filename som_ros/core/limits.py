"""The most that a message or a file may hold. Each is well above real use, and more is refused at once."""

from __future__ import annotations

from som_ros.core.errors import OverLimit

MAX_PIXELS = 8192 * 4320
MAX_POINTS = 4_000_000
MAX_ANTENNAS = 1024
MAX_CSI_VALUES = 1 << 18  # subcarriers times antennas
MAX_OBJECTS = 300  # boxes, depth candidates or CSI paths in one message
MAX_VERTICES = 64  # of an object's outline
MAX_DETECTIONS = 10_000  # of another stack in one message, of all classes and scores
MAX_VEHICLES = 256  # at one roadside unit
MAX_NAME = 64  # characters of a vehicle's id
MAX_VOXELS = 10_000  # in one message; the front-end sends at most 4,900
MAX_GROUND_POINTS, MAX_BODY_POINTS = 2000, 500  # likewise; it sends 500 and 100
MAX_SCAN_ROWS, MAX_SCAN_RANGES = 256, 65_536  # of a range image; it sends 32 and 14,400
MAX_PEERS = 64  # heard at one time, before any that the site or the settings do not name is refused
MAX_CLUSTERS = 1500  # around one link; a crossroad has about 200
MAX_TEXT = 256  # characters of a name or a reason
MAX_RANGE = 2000.0  # m from a roadside unit
MAX_DECIBELS = 400.0  # of any ratio of powers
MAX_COORDINATE = 1e8  # m
MAX_SECONDS = 2**31  # A stamp's are an int32, and end before this.
MAX_RECORD_BYTES = 256 << 20  # of a bag's message or chunk, unpacked. MAX_POINTS of Ouster's take 192 MB.
MAX_MESSAGE_BYTES = 16 << 20  # of a stored message that is no image or cloud. The largest CSI takes 2 MB.
MAX_YAML_BYTES = 256 << 10  # of a site or parameter file, with its aliases written out
MAX_STATE_BYTES = 4 << 20  # of a node's saved estimates
MAX_METADATA_BYTES = 4 << 20  # of a bag's metadata.yaml, which takes about 700 for each topic


def check_count(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise OverLimit(f"{count} {things} are more than the limit of {limit}")
