"""Which sweeps are a position's neighbours: kernels tuned to foresee each pass from the others."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import optimize, stats
from scipy.spatial.distance import cdist

from som_ros.beam.neighbours import FALL, Neighbours
from som_ros.core.geometry import Array
from som_ros.learn.gaussian_process import Samples, spread_over
from som_ros.radio.codebook import TAIL_DEGREES

_KEPT, _TUNED_ON = 2500, 400  # sweeps; they bound the time of a prediction, and of a fit
_STEPS = 15  # of the optimiser. More of them fit the passes' own offsets.
_BEARING = 2  # The column from which an oblique axis starts.
_LEAST_SPREAD = 0.1  # in a feature's own unit; one that varies less is not magnified further
_OBLIQUE_STEP, _SLOPE_STEP = 5.0, 5.0  # The optimiser's units: per deviation, and beams per deviation.
_LOG_RELEVANCES, _LOG_WIDTHS = (-6, 8), (-1, 3)  # per squared deviation, and in beams
_STRAY = 1e-4  # per beam: the density of a peak that no neighbour foresees, such as a reflection's
_SHARES = np.linspace(0, 0.9, 10)  # The regressor keeps some, as it alone goes on beyond the sweeps.
# Whether a kernel has an oblique axis, along which a lag trades position for speed, and the nats a sweep
# that each feature must earn. Chosen on DeepSense's scenarios 1 and 3, where the two err differently.
_KERNELS = (False, 0.03), (True, 0.08)


class _Kernel(NamedTuple):
    metric: Array
    slope: Array
    width: float


def fit_neighbours(samples: Samples, rival: Array) -> Neighbours:
    """`rival` is the regressor's density at each sample's place, when that sample's pass is left out."""
    deviation = samples.rows.std(axis=0).clip(_LEAST_SPREAD)
    scaled = samples._replace(rows=(samples.rows - samples.rows.mean(axis=0)) / deviation)
    kept, asked = spread_over(len(rival), _KEPT), spread_over(len(rival), _TUNED_ON)
    left_out = _LeftOut(scaled.where(asked), scaled.where(kept))
    kernels = [_tune(left_out, *kind) for kind in _KERNELS]
    own = np.mean([left_out.densities(kernel)[0] for kernel in kernels], axis=0)
    fits = np.log(np.outer(_SHARES, own) + np.outer(1 - _SHARES, rival[asked])).sum(axis=1)
    metrics, slopes, widths = map(np.array, zip(*kernels, strict=True))
    rows, places, *_ = samples.where(kept)
    return Neighbours(rows, places, metrics / deviation, slopes / deviation, widths, _SHARES[fits.argmax()])


class _LeftOut:
    """Some sweeps, each foreseen from those of the other passes."""

    def __init__(self, asked: Samples, kept: Samples) -> None:
        self._asked, self._kept, self._others = asked, kept, asked.passes[:, None] != kept.passes
        self.features = asked.rows.shape[1]

    def densities(self, kernel: _Kernel) -> tuple[Array, _Kernel]:
        """Per beam, at each asked place. Also the gradient of their mean logarithm."""
        asked, kept, (metric, slope, width) = self._asked, self._kept, kernel
        # Single precision halves the time.
        near = 1 / (1 + cdist(asked.rows @ metric.T, kept.rows @ metric.T, "sqeuclidean").astype(np.float32))
        weights = (self._others * near) ** FALL
        weights /= weights.sum(axis=1, keepdims=True).clip(1e-30)
        ours, theirs = (((s.places - s.rows @ slope) / width).astype(np.float32) for s in (asked, kept))
        errors = ours[:, None] - theirs
        tails = 1 / (1 + errors**2 / TAIL_DEGREES)
        votes = weights * tails ** ((TAIL_DEGREES + 1) / 2) * float(stats.t.pdf(0, TAIL_DEGREES) / width)
        densities = votes.sum(axis=1) + _STRAY
        votes /= densities[:, None] * len(densities)

        by_square = FALL * near * (weights * votes.sum(axis=1, keepdims=True) - votes)
        cross = asked.rows.T @ (by_square @ kept.rows)
        scatter = (asked.rows.T * by_square.sum(axis=1)) @ asked.rows - cross - cross.T
        scatter += (kept.rows.T * by_square.sum(axis=0)) @ kept.rows
        pull = votes * tails * errors * (1 + 1 / TAIL_DEGREES)
        by_slope = (pull.sum(axis=1) @ asked.rows - pull.sum(axis=0) @ kept.rows) / width
        return densities, _Kernel(2 * metric @ scatter, by_slope, (pull * errors - votes).sum() / width)


def _tune(left_out: _LeftOut, oblique: bool, price: float) -> _Kernel:
    count = left_out.features

    def kernel(values: Array) -> _Kernel:
        logs, axis, slope = values[:-1].reshape(3, count)
        metric = np.vstack([np.diag(np.exp(logs / 2)), oblique * _OBLIQUE_STEP * axis])
        return _Kernel(metric, _SLOPE_STEP * slope, float(np.exp(values[-1])))

    def cost(values: Array) -> tuple[float, Array]:
        tried, relevance = kernel(values), np.exp(values[:count])
        densities, by = left_out.densities(tried)
        gain = np.r_[
            np.diag(by.metric * tried.metric) / 2 - price * relevance / (1 + relevance),
            oblique * _OBLIQUE_STEP * by.metric[-1],
            _SLOPE_STEP * by.slope,
            tried.width * by.width,
        ]
        return price * np.log1p(relevance).sum() - np.log(densities).mean(dtype=float), -gain

    start = np.zeros(3 * count + 1)
    start[count + _BEARING] = 0.5
    bounds = [_LOG_RELEVANCES] * count + [(-np.inf, np.inf)] * 2 * count + [_LOG_WIDTHS]
    options = {"maxiter": _STEPS, "ftol": 1e-4}
    return kernel(optimize.minimize(cost, start, jac=True, bounds=bounds, options=options).x)
