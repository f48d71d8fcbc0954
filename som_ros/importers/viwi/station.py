"""Where the station stands, from the line of sight to users at known places."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, unit

AGREEING = 0.5  # m between two users' accounts of the station
_USUAL_HEIGHT, _FARTHEST = 5.0, 60.0
_LEAST_SHARE = 0.25  # Buses hide much of the road in the blocked scenarios.


class Fit(NamedTuple):
    position: Array
    cost: float


def evenly(count: int, most: int) -> Array:
    """At most `most` indices, spread over `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def wrapped(values: Array, period: float) -> Array:
    return np.asarray((values + period / 2) % period - period / 2)


def rms(values: Array) -> float:
    return float(np.sqrt(np.sum(values**2) / max(values.size, 1)))


def from_rays(places: Array, rays: Array) -> Array:
    """The point that most users' earliest paths lead back to. `rays` are direction times length."""
    origins, lengths = places - rays, np.linalg.norm(rays, axis=1)

    def agreeing(point: Array) -> Array:
        return np.asarray(np.linalg.norm(origins - point, axis=1) < AGREEING)

    def support(point: Array) -> int:
        # Echoes off one wall agree too, but on a point from which other paths would outrun light.
        early = lengths < np.linalg.norm(places - point, axis=1) - AGREEING
        return int(agreeing(point).sum() - 10 * early.sum())

    return np.asarray(np.median(origins[agreeing(max(origins[evenly(len(origins), 200)], key=support))], 0))


def cosine_errors(position: Array, places: Array, cosines: Array) -> Array:
    """At half a wavelength's spacing, the two ends of an array's axis look alike."""
    return wrapped(unit(places - position)[:, 0] - cosines, 2)


def refine(start: Array, errors: Callable[[Array], Array]) -> Fit:
    """A robust fit of a position and any further unknowns, to errors in standard deviations."""
    # One lane shows how far the station is from the road, and not how much of that is height.
    fit = least_squares(
        lambda values: np.append(errors(values), (values[2] - _USUAL_HEIGHT) / 4), start, loss="cauchy"
    )
    return Fit(fit.x, fit.cost)


def from_cosines(places: Array, cosines: Array, deviation: float) -> Fit:
    """The position at which an array along x sees the users at these cosines."""

    def errors(position: Array) -> Array:
        return cosine_errors(position, places, cosines) / deviation

    # Each user puts the station somewhere along the road, for a guess of the distance across it.
    tangents = cosines / np.sqrt(np.maximum(1 - cosines**2, 1e-3))
    fits = []
    for side in -1, 1:
        starts = [
            np.array([x - tangent * np.hypot(across, 3.5), y + side * across, _USUAL_HEIGHT])
            for (x, y, _), tangent in zip(
                places[:: len(places) // 12 + 1], tangents[:: len(places) // 12 + 1], strict=True
            )
            for across in (3, 5, 7, 10, 14, 20, 30)
        ]
        fits.append(refine(min(starts, key=lambda start: float(np.log1p(errors(start) ** 2).sum())), errors))
    # Nor does one lane show the side. ViWi's stations are at the smaller y.
    return fits[1] if fits[1].cost < fits[0].cost - 1 else fits[0]


def check(position: Array, places: Array, agree: Array, advice: str) -> None:
    """Refuse a fitted station that too few users bear out, or that is nowhere near the road."""
    if agree.sum() < max(3, _LEAST_SHARE * len(agree)):
        cause = f"only {agree.sum()} of {len(agree)} users have a line of sight to any one point"
    elif position[2] < 0.5 or abs(position[1] - np.median(places[:, 1])) > _FARTHEST:
        cause = f"it would stand at {written(position)}"
    else:
        return
    raise SomError(f"the station does not fit: {cause}; {advice}, or give --station X,Y,Z")


def described(position: Array, agree: Array, residuals: str) -> str:
    sight = f"in sight of {agree.sum()} of {len(agree)} users tried"
    return f"the station at {written(position)}, {sight}: residuals {residuals}"


def written(values: Array) -> str:
    """Numbers as the options take them."""
    return ",".join(f"{value + 0:g}" for value in np.round(values, 3))
