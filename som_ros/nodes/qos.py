"""Quality of service for live sensors, for replays, and for replays in lock step."""

from __future__ import annotations

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

# One message from each of many vehicles or links can come at once; frames come one by one.
_BURST, _FRAMES = 256, 2


def qos(*, reliable: bool, lock_step: bool = False, frames: bool = False) -> QoSProfile:
    """In lock step a publisher keeps what it sent, so a reader that matches late loses nothing."""
    return QoSProfile(
        depth=_FRAMES if frames else _BURST,
        reliability=ReliabilityPolicy.RELIABLE if reliable or lock_step else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if lock_step else DurabilityPolicy.VOLATILE,
    )
