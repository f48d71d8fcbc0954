"""Quality of service for live sensors, for replays, and for what is latched."""

from __future__ import annotations

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

# One message from each of many vehicles or links can come at once; frames come one by one.
BURST, FRAME_DEPTH = 256, 2


def qos(*, reliable: bool, latched: bool = False, depth: int = BURST) -> QoSProfile:
    """A latched publisher keeps what it sent, so a reader that matches late loses nothing."""
    return QoSProfile(
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if reliable or latched else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )
