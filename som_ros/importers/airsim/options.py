"""What a user can say that AirSim's files do not."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Options:
    """`som convert airsim --help` describes each."""

    settings: Path | None = None
    lidar: Path | None = None
    lidar_frame: str | None = None
    depth: str | None = None
    flip_depth: bool = False
    rsu: str | None = None
    road_height: float | None = None
    carrier: float | None = None
    insite: Path | None = None
    table: Path | None = None
    transform: tuple[float, ...] | None = None
    reach: float = 3.0
    tx_power: float | None = None
    csi_carrier: float | None = None
    antennas: int = 8
