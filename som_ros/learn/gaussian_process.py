"""Regression on vehicle passes, whose samples share much of their error.

A pass is one draw of the GPS's offset, not a hundred independent samples. Taken as independent,
they would teach the regressor to tell the passes apart by their lane and speed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

from som_ros.beam.site_model import Regressor, matern
from som_ros.core.geometry import Array
from som_ros.radio.codebook import TAIL_DEGREES

_FIRST_TUNED_ON, _TUNED_ON, _CENTRES = 300, 700, 250  # samples
_DRIFT = 1.5  # s
_OUTLIER = 6.0  # scales
_LEAST_SCALE = 0.1  # beams


class Samples(NamedTuple):
    rows: Array  # (n, features)
    places: Array
    passes: Array  # counted from 0
    times: Array

    def where(self, chosen: Array) -> Samples:
        return Samples(*(column[chosen] for column in self))


def fit_regressor(samples: Samples, beams: int) -> tuple[Regressor, Array]:
    """Also gives each sample's error when its own pass is left out, or NaN for an outlier.

    A first fit finds the outliers, and how much each place and pass can be trusted.
    """
    start = np.r_[[-2.0] * (samples.rows.shape[1] + 1), -6, -6, -6]
    first, start, missed = _fit(samples, np.ones(len(samples.places)), beams, start, _FIRST_TUNED_ON)
    places, scales = first.predict(samples.rows)
    misfit = np.bincount(samples.passes, (missed / scales) ** 2) / np.bincount(samples.passes).clip(1)
    pass_stds = scales / scales.mean() * np.sqrt((1 + misfit[samples.passes]) / 2)
    usual, errors = np.abs(samples.places - places) < _OUTLIER * scales, np.full(len(places), np.nan)
    regressor, _, errors[usual] = _fit(samples.where(usual), pass_stds[usual], beams, start, _TUNED_ON)
    return regressor, errors


def _fit(
    samples: Samples, pass_stds: Array, beams: int, start: Array, tuned_on: int
) -> tuple[Regressor, Array, Array]:
    """Also gives the log parameters, and the errors."""
    mean, deviation = samples.rows.mean(axis=0), samples.rows.std(axis=0).clip(1e-3)
    level, size = samples.places.mean(), max(samples.places.std(), 1.0)
    scaled = samples._replace(rows=(samples.rows - mean) / deviation, places=(samples.places - level) / size)
    few = spread_over(len(pass_stds), tuned_on)
    logs = _tune(scaled.where(few), pass_stds[few], start)
    stretch, variance, noise = np.exp(logs[:-4] / 2), np.exp(logs[-4]), np.exp(logs[-3:])

    centres = scaled.rows[spread_over(len(pass_stds), _CENTRES)] * stretch
    values, vectors = np.linalg.eigh(matern(cdist(centres, centres, "sqeuclidean")))
    kept = values > 1e-8
    whitening = linalg.block_diag(vectors[:, kept] * np.sqrt(variance / values[kept]), np.eye(len(mean) + 1))
    regressor = Regressor(
        mean, deviation, stretch, centres, np.zeros(0), np.zeros(0), np.array(float(beams)), np.array(1.0)
    )
    design = regressor.basis(samples.rows) @ whitening
    members = [np.flatnonzero(samples.passes == number) for number in np.unique(samples.passes)]
    weighed = np.empty_like(design)
    for own in members:
        for part in np.array_split(own, len(own) // 1000 + 1):
            covariance = np.tensordot(noise, _noises(scaled.where(part), pass_stds[part]), 1)
            weighed[part] = np.linalg.solve(covariance, design[part])
    precision, pull = design.T @ weighed + np.eye(design.shape[1]), weighed.T @ scaled.places
    unseen = np.empty(len(pass_stds))
    for own in members:
        rest = precision - design[own].T @ weighed[own], pull - weighed[own].T @ scaled.places[own]
        unseen[own] = level + size * design[own] @ np.linalg.solve(*rest)

    weights = size * whitening @ np.linalg.solve(precision, pull)
    weights[-1] += level
    missed = samples.places - unseen
    spread = _fit_spread(regressor.spread_basis(samples.rows, unseen), np.hypot(missed, _LEAST_SCALE))
    return regressor._replace(weights=weights, spread=spread), logs, missed


def spread_over(count: int, most: int) -> Array:
    """At most so many indices, evenly spaced."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def _noises(samples: Samples, pass_stds: Array) -> Array:
    """The covariances of an error that is fixed for a pass, of one that drifts, and of one that is white."""
    fixed = (samples.passes[:, None] == samples.passes) * np.outer(pass_stds, pass_stds)
    drifting = fixed * np.exp(-np.abs(samples.times[:, None] - samples.times) / _DRIFT)
    return np.stack([fixed, drifting, np.eye(len(pass_stds))])


def _tune(samples: Samples, pass_stds: Array, start: Array) -> Array:
    """By marginal likelihood, the logs of each feature's relevance, the kernel's variance and the noises'."""
    rows, count = samples.rows, len(pass_stds)
    squares = ((rows.T[:, :, None] - rows.T[:, None]) ** 2).reshape(rows.shape[1], -1)
    noises, linear = _noises(samples, pass_stds).reshape(3, -1), rows @ rows.T + 1

    def cost(logs: Array) -> tuple[float, Array]:
        relevance, variance, noise = np.exp(logs[:-4]), np.exp(logs[-4]), np.exp(logs[-3:])
        apart = relevance @ squares
        kernel = variance * matern(apart)
        factor = linalg.cho_factor((kernel + noise @ noises).reshape(count, count) + linear)
        inverse = linalg.cho_solve(factor, np.eye(count))
        pull = inverse @ samples.places
        slope = (inverse - np.outer(pull, pull)).ravel() / 2
        by_relevance = -1.5 * relevance * (squares @ (slope * kernel / (1 + np.sqrt(3 * apart))))
        value = samples.places @ pull / 2 + np.log(np.diag(factor[0])).sum()
        return value, np.r_[by_relevance, slope @ kernel, noise * (noises @ slope)]

    options = {"maxiter": 20, "ftol": 1e-5}
    bounds = [(-12, 3)] * len(start)
    return np.asarray(optimize.minimize(cost, start, jac=True, bounds=bounds, options=options).x)


def _fit_spread(basis: Array, errors: Array) -> Array:
    def cost(weights: Array) -> float:
        logs = basis @ weights
        tails = (TAIL_DEGREES + 1) / 2 * np.log1p((errors * np.exp(-logs)) ** 2 / TAIL_DEGREES)
        return float(np.mean(logs + tails) + 0.003 * weights[:-1] @ weights[:-1])

    return np.asarray(optimize.minimize(cost, np.zeros(basis.shape[1])).x)
