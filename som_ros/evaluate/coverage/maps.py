"""The answer as arrays, and its file."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from som_ros.core.geometry import Array

FORMAT_VERSION = 1
_MOSTLY = 0.5


class Surface(IntEnum):
    UNKNOWN = 0
    OBSTACLE = 1
    OPEN = 2
    DRIVEN = 3


def _described(text: str) -> Any:
    return field(metadata={"text": text})


@dataclass(frozen=True, eq=False)
class Coverage:
    """A map is (rows, columns), with y along its first axis. It is NaN wherever it is not known."""

    x: Array = _described("(columns,) the cells' centres in the site's frame, m")
    y: Array = _described("(rows,) the same")
    surface: Array = _described("map: 0 unknown, 1 obstacle, 2 open ground, 3 ground that traffic drove on")
    ground_height: Array = _described("map: z of the ground, m")
    power_dbm: Array = _described("map: mean received power on the best beam, without traffic; -inf if none")
    snr_db: Array = _described("map: that power over the receiver's noise in the whole band")
    path_gain_db: Array = _described("map: summed gain of all paths between isotropic vertical antennas")
    best_beam: Array = _described("map: the best beam's id in the codebook")
    best_beam_angle: Array = _described("map: that beam's angle from broadside, rad, positive to the left")
    line_of_sight: Array = _described("map: 1 if nothing that stands cuts the direct way, else 0")
    unseen_length: Array = _described("map: m of the direct way that no scan shows")
    blocked_share: Array = _described("map: share of the watched time without a line of sight")
    watched_share: Array = _described("map: share of the time in which the way was seen blocked or clear")
    mount_position: Array = _described("(3,) of the array in the site's frame, m")
    mount_rpy: Array = _described("(3,) its roll, pitch (positive down) and yaw, rad")
    mount_height: float = _described("of the array over the ground, m")
    pole_position: Array = _described("(3,) of the array as the site file has it, m")
    receiver_height: float = _described("over the ground, m")
    max_unseen: float = _described("of a way that counts as seen, m")
    cell: float = _described("a cell's side, m")
    carrier: float = _described("Hz")
    duration: float = _described("of the traffic that was counted, s")
    outlines: Array = _described("(n, 2, 2) x and y of the ends of the upright faces that stand, m")
    sensors: tuple[str, ...] = _described("the range sensors whose scans were used")
    site: str = _described("the site's name")
    pole: str = _described("the pole's name")
    frame: str = _described("the site's frame")

    def save(self, path: Path) -> None:
        """As an .npz without pickles, whose `fields` has each name beside its meaning."""
        arrays: dict[str, Any] = {each.name: getattr(self, each.name) for each in fields(self)}
        meanings = [(each.name, each.metadata["text"]) for each in fields(self)]
        np.savez_compressed(path, **arrays, fields=meanings, format_version=FORMAT_VERSION)

    def summary(self) -> dict[str, dict[str, float | None]]:
        """Of all seen ground, and of the part that traffic drove on. A figure of no cells is None."""
        parts = {"ground": self.surface >= Surface.OPEN, "driven": self.surface == Surface.DRIVEN}
        return {name: self._figures(cells) for name, cells in parts.items()}

    def warning(self) -> str:
        """What a planner should know if most of the map is empty, or in shadow."""
        is_ground = self.surface >= Surface.OPEN
        sight = self.line_of_sight[is_ground]
        if np.isnan(sight).mean() > _MOSTLY:
            needed = np.median(self.unseen_length[is_ground][np.isnan(sight)])
            return (
                f"most of the ground is unknown, because no scan shows about {needed:.0f} m of the way from "
                "the mount; raise --max-unseen if you know that space to be empty"
            )
        if not (sight == 1).any():
            return "no cell is known to have a line of sight: the mount may be in or behind an obstacle"
        if np.isnan(self.power_dbm[is_ground]).mean() > _MOSTLY:
            return (
                "most of the power is unknown, because the best beams lead through space that no scan shows: "
                "the array may face away from the ground that was seen"
            )
        return ""

    def _figures(self, cells: Array) -> dict[str, float | None]:
        power, snr, blocked = (
            values[cells & ~np.isnan(values)] for values in (self.power_dbm, self.snr_db, self.blocked_share)
        )
        median = float(np.sort(power)[len(power) // 2]) if len(power) else -np.inf
        return {
            "area_m2": float(cells.sum() * self.cell**2),
            "power_known_share": len(power) / int(cells.sum()) if cells.any() else None,
            "median_power_dbm": median if np.isfinite(median) else None,
            "snr_over_0_db_share": float(np.mean(snr >= 0)) if len(snr) else None,
            "blockage_known_share": len(blocked) / int(cells.sum()) if cells.any() else None,
            "mean_blocked_share": float(blocked.mean()) if len(blocked) else None,
        }
