"""A vehicle's recent motion along one coordinate, as a Gaussian process that sheds outliers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array

_OUTLIER = 4.0


class Motion(NamedTuple):
    """A prior on a coordinate, as a function of age: seconds before the target time."""

    speed: float  # m/s
    acceleration: float  # m/s^2, steady over the window
    jitter: float  # m^2/s^3 of white acceleration
    jumps: float = 0.0  # m^2/s of sudden steps

    def covariance(self, first: Array, second: Array) -> Array:
        a, b = first[:, None], second[None]
        both, product = np.minimum(a, b), a * b
        wander = both * (self.jumps + self.jitter / 2 * product - self.jitter / 6 * both * both)
        return np.asarray(900 + product * (self.speed**2 + self.acceleration**2 / 4 * product) + wander)


class Fit(NamedTuple):
    value: float  # at the target time
    rate: float
    deviation: float
    curve: Array  # at the ages asked for
    weights: Array  # of each sample in `value`; zero for an outlier
    evidence: float  # log marginal likelihood, to compare priors


def _solved(covariance: Array, right: Array) -> tuple[Array, float]:
    """The solution of a linear system, and half the log determinant, from one Cholesky factor."""
    factor, solution, failed = dposv(covariance, right)
    if failed:
        raise SomError("the sensors' samples are too far apart to fit")
    return solution, float(np.log(factor.diagonal()).sum())


def evidence(motion: Motion, ages: Array, values: Array, noise: Array) -> float:
    """That of `regress`, without the cost of the fit."""
    values = values - values[ages.argmin()]
    coefficients, volume = _solved(motion.covariance(ages, ages) + noise, values)
    return float(-0.5 * values @ coefficients - volume)


def regress(
    motion: Motion, ages: Array, values: Array, noise: Array, at: Array, *, robust: bool = True
) -> Fit:
    """Fit samples whose errors have the (n, n) covariance `noise`."""
    centre = values[ages.argmin()]
    values = values - centre
    prior = motion.covariance(ages, ages)
    covariance = prior + noise
    inverse, volume = _solved(covariance, np.eye(len(values)))
    likelihood = -0.5 * values @ inverse @ values - volume
    kept = np.ones(len(values), bool)
    for _ in range((len(values) - 2) // 2 if robust else 0):
        # How far each sample lies from what all the others predict, in deviations.
        surprise = np.abs(inverse @ values) / np.sqrt(np.where(kept, inverse.diagonal(), np.inf))
        worst = int(surprise.argmax())
        if surprise[worst] < _OUTLIER:
            break
        inverse = inverse - np.outer(inverse[worst], inverse[worst]) / inverse[worst, worst]
        inverse[worst], inverse[:, worst], kept[worst] = 0, 0, False
    if not kept.all():  # Afresh, as the downdates lose digits.
        inverse[np.ix_(kept, kept)] = np.linalg.inv(covariance[np.ix_(kept, kept)])
    coefficients = inverse @ values
    # The prior's variance at the target cancels out of this form, which keeps it accurate.
    information = inverse.sum()
    weights = inverse.sum(axis=0) / information
    return Fit(
        value=float(centre + weights @ values),
        rate=float(-(motion.speed**2) * ages @ coefficients),
        deviation=float(np.sqrt(max(weights @ (covariance - 900) @ weights, 1e-8))),
        curve=centre + (prior if at is ages else motion.covariance(at, ages)) @ coefficients,
        weights=weights,
        evidence=float(likelihood),
    )
