"""A first guess at an array's yaw, ramp and clock, from a grid over all that they could be.

The tracker refines what is within a few degrees. Further off, it pairs directions with the wrong vehicles.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from som_ros.calibration.priors import YAW, Prior
from som_ros.calibration.residuals import CELL, ResidualTracker
from som_ros.core.geometry import Array
from som_ros.world.tracker.update import CLOCK, OFFSET

_YAWS = np.radians(np.arange(-40, 40.1, 2.5))
_LAGS = np.arange(-7, 8) * 0.15  # s. The predictor itself names a source that is further off.
_LATEST_REPORT = 0.5  # s. Reports are too coarse to tell a longer lag from another vehicle.
_YAW_STEP, _LAG_STEP = _YAWS[1] - _YAWS[0], _LAGS[1] - _LAGS[0]
_FINE_LAGS = np.linspace(-0.5, 0.5, 11) * _LAG_STEP  # round the best of _LAGS
_BLUR = 0.035  # in sines: an antenna half a metre from the middle of its body, at 14 m
_UNMATCHED = 0.5  # The density over sines of directions that are of no body in view.
_WORTH = 0.25  # of one look against an independent one, as a vehicle's all share its antenna's place
_MOST_LOOKS = 240


class Look(NamedTuple):
    vehicle_id: str
    stamp_ns: int
    sine: float


class Guess(NamedTuple):
    score: float  # The logarithm of its posterior, against that of directions which match nothing.
    is_mirrored: bool
    yaw: float
    lag: float
    offset: float
    lead: float = 0.0  # Its score less that of the best guess that is mirrored otherwise.


def search(
    scout: ResidualTracker, name: str, looks: Iterable[Look], prior: Prior, period: float | None
) -> Guess:
    """`scout` has run without the array. One whose sines have a `period` may be mirrored or offset."""
    observer = scout.tracker.installation.observer(name)
    kept = list({(look.vehicle_id, round(look.sine / CELL)): look for look in looks}.values())
    kept = kept[:: len(kept) // _MOST_LOOKS + 1]
    bodies = [scout.bodies_of(look.vehicle_id, scout.time_of(look.stamp_ns)) for look in kept]
    owners = np.repeat(np.arange(len(kept)), [len(each) for each in bodies])
    best = {sign: Guess(0.0, False, 0.0, 0.0, 0.0) for sign in (1, -1)}
    if not len(owners):
        return best[1]
    states, sines = np.concatenate(bodies), np.array([look.sine for look in kept])[owners]
    cells = round((period or 4.0) / CELL)
    cell = (period or 4.0) / cells
    offsets = cell * ((np.arange(cells) + cells // 2) % cells - cells // 2)
    weights = np.bincount(owners)[owners] ** -0.5 / cell  # The more bodies, the likelier a match by chance.
    lags = _LAGS if period else _LAGS[np.abs(_LAGS) <= _LATEST_REPORT]
    columns, stated = observer.columns, scout.tracker.installation.devices[name].pose
    offset_prior = prior.log_density(columns[OFFSET], offsets, CELL)

    def try_all(yaws: Array, lags: Array, signs: tuple[int, ...]) -> None:
        yaw_prior = prior.log_density(columns[YAW], yaws, _YAW_STEP)
        lag_prior = prior.log_density(columns[CLOCK], lags, _LAG_STEP)
        for (yaw, of_yaw), (lag, of_lag) in itertools.product(
            zip(yaws, yaw_prior, strict=True), zip(lags, lag_prior, strict=True)
        ):
            rays = states[:, :3] - lag * states[:, 3:] - stated.position
            rays = rays @ Rotation.from_rotvec([0, 0, yaw]).as_matrix() @ stated.matrix
            expected = rays[:, 1] / np.linalg.norm(rays, axis=1)
            for sign in signs:
                slots = owners * cells + np.rint((sign * sines - expected) / cell).astype(int) % cells
                votes: Array = np.bincount(slots, weights * (rays[:, 0] > 0), len(kept) * cells)
                densities = gaussian_filter1d(votes.reshape(-1, cells), _BLUR / cell, mode="wrap", truncate=3)
                scores = (
                    _WORTH * np.log1p(densities / _UNMATCHED).sum(axis=0) + offset_prior + of_yaw + of_lag
                )
                if (score := scores[peak := scores.argmax() if period else 0]) > best[sign].score:
                    best[sign] = Guess(float(score), sign < 0, float(yaw), float(lag), float(offsets[peak]))

    try_all(_YAWS, lags, (1, -1) if period else (1,))
    second, first = sorted(best.values())
    sign = -1 if first.is_mirrored else 1
    if first.lag:  # The passes hardly move a large lag, so half a step would stay in the result.
        try_all(np.array([first.yaw]), first.lag + _FINE_LAGS, (sign,))
    return best[sign]._replace(score=first.score, lead=first.score - second.score)
