"""One camera's boxes into the tracker, and a vote on whether it still points where it did."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array, azimuth_elevation
from som_ros.core.messages import CameraFeatures
from som_ros.world.tracker.box_frame import BoxFrame
from som_ros.world.tracker.knocks import Knock, Vote, turn_columns
from som_ros.world.tracker.shapes import CAR
from som_ros.world.tracker.state import FREE, VX, VY
from som_ros.world.tracker.tracker import Tracker

_CELL, _CELLS = 0.0125, 64  # rad, and how many each way
_ENOUGH_VOTES = 2.5  # s for which boxes must lie off their bodies in one way, summed over the boxes
_SAME_SIZE = 0.3  # The share by which a box's width and height may differ from those expected.
_PRIOR_GATE = 9.0  # squared deviations of the mount, within which a turn is no news
_VOTE_BLUR = 1.2, 1.2  # cells of deviation
_DRIVING = 1.5  # m/s
_VOTE_PERIOD, _LATELY = 0.19, 0.4  # s between votes, and since another sensor gave a body's range


class Camera:
    def __init__(self, tracker: Tracker, sensor: str) -> None:
        self._tracker, self._sensor, self._voted = tracker, sensor, -np.inf
        self._vote = Vote((_CELLS, _CELLS), _VOTE_BLUR, _ENOUGH_VOTES)

    def take(self, time: float, seen: CameraFeatures) -> None:
        frame = BoxFrame(self._sensor, time, seen)
        if abs(time - self._voted) > _VOTE_PERIOD:
            self._cast_votes(frame, min(abs(time - self._voted), 2 * _VOTE_PERIOD))
            self._voted = time
        self._tracker.update(frame)

    def _cast_votes(self, frame: BoxFrame, interval: float) -> None:
        """For the shift that would put each box on each body of its size that a range sensor sees."""
        tracker, facts = self._tracker, self._tracker.filters.facts
        observer = tracker.installation.observer(self._sensor)
        is_ranged = (facts["role"] != FREE) & (facts["track"] < 0) & (facts["ranged"] > frame.time - _LATELY)
        rows = (is_ranged & (facts["kind"] >= CAR)).nonzero()[0]
        expected = frame.expected(tracker.bank, rows, observer)
        sizes, expected_sizes = (boxes[:, 2:] - boxes[:, :2] for boxes in (frame.boxes, expected))
        shifts = _directions(expected, observer.axes) - _directions(frame.boxes, observer.axes)[:, None]
        shifts = (shifts + np.pi) % (2 * np.pi) - np.pi
        is_pair = np.abs(sizes[:, None] - expected_sizes) < _SAME_SIZE * sizes[:, None]
        is_pair &= np.abs(shifts) < _CELL * _CELLS / 2
        is_pair = is_pair.all(axis=2)
        cells = np.rint(shifts[is_pair] / _CELL).astype(int)
        # Two bodies that stand are apart in one way for good, so those only vote for things as they are.
        is_moving = np.hypot(*tracker.bank.means[rows, VX : VY + 1].T)[is_pair.nonzero()[1]] > _DRIVING
        weights = interval * (is_moving | (np.abs(cells) <= 1).all(axis=1))
        cast = interval * len(set(is_pair.nonzero()[0][weights > 0]))
        self._vote.add(map(tuple, (cells % _CELLS).tolist()), weights.tolist(), cast)
        if peak := self._vote.count(frame.time, (0, 0)):
            left, up = _CELL * ((np.array(peak.cell) + _CELLS // 2) % _CELLS - _CELLS // 2)
            turn = np.array([0, 0, left]) - up * observer.axes[:, 1]
            columns = turn_columns(tracker.installation, self._sensor)
            is_within_prior = (
                turn @ turn < _PRIOR_GATE * tracker.installation.covariance[columns, columns].sum()
            )
            tracker.recalibrate(
                Knock(self._sensor, columns, turn),
                was_followed=False,
                is_news=peak.is_change or not is_within_prior,
            )


def _directions(boxes: Array, axes: Array) -> Array:
    """The azimuths and elevations of (n, 4) boxes' middles, in the site's frame."""
    middles = (boxes[:, :2] + boxes[:, 2:]) / 2
    return azimuth_elevation(axes[:, 0] - middles @ axes[:, 1:].T)
