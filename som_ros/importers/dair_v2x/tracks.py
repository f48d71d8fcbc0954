"""Labels, which have no ids, linked from frame to frame and smoothed into tracks.

The labels have no ids. They are linked from frame to frame by position and velocity, through gaps of up to
1 s, and a chain of fewer than three is dropped. A track has its labels' median size and a smoothed path,
which gives its velocity. Its antenna is the middle of its roof. Its image box is the label's own, and NaN in
a gap. Its id is its kind and a number, or `car` if it is the recording car. Cyclists, motorcyclists and
people are tracked but not connected, and traffic cones are left out.

The summary states how far the labels lie from their tracks. In the example that is 0.16 m rms, or 0.0027 rad
as seen from the pole. The truth is smoothed, but an error of about that angle says little.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.sparse.linalg import spsolve

from som_ros.core.geometry import Array, as_complex
from som_ros.importers.dair_v2x.labels import Label

LONGEST_GAP = 1.0  # s without a label that a track lives through
FEWEST_LABELS = 3  # Fewer give no velocity that can be checked.
_FASTEST = 30.0, 10.0  # m/s in town, of a vehicle with a roof and of any other road user
_ALONG, _ACROSS = 2.5, 1.3  # m from its forecast within which a label may be a track's. Lanes are 3 m apart.
_SWERVE = 3.0  # m/s^2 that widen that gate over a gap
_RECENT = 6  # labels that a forecast is made from
# A label's error over the deviation of a vehicle's acceleration, in s^2: 0.15 m over 2 m/s^2.
_STIFFNESS = 0.075
_Chain = dict[int, Label]  # By frame, in order.


@dataclass(frozen=True, eq=False)
class Track:
    """One road user in each frame from its first label to its last."""

    kind: str
    is_roofed: bool
    first: int  # frame
    cuboids: Array  # (n, 7): x, y, z, length, width, height and yaw
    velocities: Array  # (n, 3)
    boxes: Array  # (n, 4), NaN in a gap
    labelled: Array  # (n, 3): the labels' own centres, NaN in a gap

    @property
    def frames(self) -> range:
        return range(self.first, self.first + len(self.cuboids))

    @property
    def antennas(self) -> Array:
        """(n, 3): the middle of its top."""
        return np.asarray(self.cuboids[:, :3] + self.cuboids[:, 5:6] * [0, 0, 0.5])


def link_labels(times: Array, frames: Sequence[Sequence[Label]]) -> list[Track]:
    """`times` are those of the frames, in s. A chain of under FEWEST_LABELS gives no track."""
    chains: list[_Chain] = []
    alive: list[_Chain] = []
    for frame, labels in enumerate(frames):
        alive = [chain for chain in alive if times[frame] - times[next(reversed(chain))] <= LONGEST_GAP]
        free = list(labels)
        # Those with a velocity choose first, since a new one reaches far along its lane.
        for waiting in [c for c in alive if len(c) > 1], [c for c in alive if len(c) == 1]:
            costs = np.array([_costs(chain, times, frame, free) for chain in waiting])
            pairs = zip(*linear_sum_assignment(costs.reshape(len(waiting), len(free))), strict=True)
            taken = {column: row for row, column in pairs if costs[row, column] < 1}
            for column, row in taken.items():
                waiting[row][frame] = free[column]
            free = [label for column, label in enumerate(free) if column not in taken]
        born = [{frame: label} for label in free]
        chains, alive = chains + born, alive + born
    return [_smoothed(chain, times) for chain in chains if len(chain) >= FEWEST_LABELS]


def _costs(chain: _Chain, times: Array, frame: int, labels: Sequence[Label]) -> Array:
    """How far each label is from a chain's forecast, as a share of the gate, up to 1."""
    recent = list(chain)[-_RECENT:]
    last, ago = chain[recent[-1]], times[recent] - times[frame]
    places = as_complex(np.array([chain[each].centre for each in recent]))
    along, across = np.array([_ALONG, _ACROSS]) + _SWERVE * ago[-1] ** 2 / 2
    if len(recent) > 1:
        forecast = np.polyfit(ago, places, 1)[1]
        along += _ALONG * ago[-1] / (ago[0] - ago[-1]) / _RECENT  # A short history gives a poor speed.
    else:
        forecast, reach = places[0], -ago[0] * _FASTEST[not last.is_roofed]
        along, across = along + reach, across + (0 if last.is_roofed else reach)
    centres = np.reshape([label.centre for label in labels], (-1, 3))
    errors = (as_complex(centres) - forecast) * np.exp(-1j * last.yaw)
    is_alike = np.array([label.is_roofed == last.is_roofed for label in labels], bool)
    return np.where(is_alike, np.hypot(errors.real / along, errors.imag / across).clip(max=1), 1.0)


def _smoothed(chain: _Chain, all_times: Array) -> Track:
    labels, first = list(chain.values()), min(chain)
    times, seen = all_times[first : max(chain) + 1], np.array(list(chain)) - first
    centres, sizes = np.array([each.centre for each in labels]), np.array([each.size for each in labels])
    size, headings = np.median(sizes, axis=0), np.exp(1j * np.array([each.yaw for each in labels]))
    # The roof is what a pole sees, so that is kept while the size is made one.
    middles = centres + (sizes[:, 2:] - size[2]) * [0, 0, 0.5]
    axes = headings**2  # The same whichever way a label points.
    smooth = _smoothing_spline(times, seen, np.column_stack([middles, axes.real, axes.imag]))
    yaws = np.unwrap(np.arctan2(smooth[:, 4], smooth[:, 3])) / 2
    forward = np.exp(1j * yaws)
    forward *= 1 if (headings / forward[seen]).real.sum() >= 0 else -1
    boxes, labelled = np.full((len(times), 4), np.nan), np.full((len(times), 3), np.nan)
    boxes[seen], labelled[seen] = [each.box for each in labels], centres
    return Track(
        kind=Counter(each.kind for each in labels).most_common(1)[0][0],
        is_roofed=labels[0].is_roofed,
        first=first,
        cuboids=np.column_stack([smooth[:, :3], np.tile(size, (len(times), 1)), np.angle(forward)]),
        velocities=np.gradient(smooth[:, :3], times, axis=0),
        boxes=boxes,
        labelled=labelled,
    )


def _smoothing_spline(times: Array, seen: Array, values: Array) -> Array:
    """(n, k) values at all (n,) times that are near the given ones at the indices `seen`, and bend little."""
    count, steps = len(times), np.diff(times)
    rates = sparse.diags([-1 / steps, 1 / steps], [0, 1], (count - 1, count))
    spans = (steps[:-1] + steps[1:]) / 2
    bends = _STIFFNESS * sparse.diags([-1 / spans, 1 / spans], [0, 1], (count - 2, count - 1)) @ rates
    picks = sparse.identity(count, format="csr")[seen]
    return np.asarray(spsolve((picks.T @ picks + bends.T @ bends).tocsc(), picks.T @ values))
