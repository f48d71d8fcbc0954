"""A vehicle's recent motion along one coordinate, as a Gaussian process that sheds outliers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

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
        both = np.minimum(a, b)
        wander = self.jitter * (both**3 / 3 + np.abs(a - b) * both**2 / 2) + self.jumps * both
        return np.asarray(900 + self.speed**2 * a * b + (self.acceleration * a * b / 2) ** 2 + wander)


class Fit(NamedTuple):
    value: float  # at the target time
    rate: float
    deviation: float
    curve: Array  # at the ages asked for
    weights: Array  # of each sample in `value`; zero for an outlier
    evidence: float  # log marginal likelihood, to compare priors


def regress(
    motion: Motion, ages: Array, values: Array, noise: Array, at: Array, *, robust: bool = True
) -> Fit:
    """Fit samples whose errors have the (n, n) covariance `noise`."""
    centre = values[np.argmin(ages)]
    values = values - centre
    covariance = motion.covariance(ages, ages) + noise
    inverse = np.linalg.inv(covariance)
    evidence = -0.5 * (values @ inverse @ values + np.linalg.slogdet(covariance)[1])
    kept = np.ones(len(values), bool)
    for _ in range((len(values) - 2) // 2 if robust else 0):
        # How far each sample lies from what all the others predict, in deviations.
        surprise = np.abs(inverse @ values) / np.sqrt(np.where(kept, np.diag(inverse), np.inf))
        worst = int(np.argmax(surprise))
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
        curve=centre + motion.covariance(at, ages) @ coefficients,
        weights=weights,
        evidence=float(evidence),
    )
