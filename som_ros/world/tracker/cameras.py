"""One camera's boxes into the tracker, and a vote on whether it still points where it did."""

from __future__ import annotations

import numpy as np

from som_ros.core.messages import CameraFeatures
from som_ros.world.tracker.box_frame import BoxFrame
from som_ros.world.tracker.knocks import Knock, Vote, turn_columns
from som_ros.world.tracker.shapes import CAR
from som_ros.world.tracker.state import FREE
from som_ros.world.tracker.tracker import Tracker

_CELL, _CELLS = 0.0125, 64  # rad, and how many each way
_SIGHTINGS = 2.5  # s for which boxes must lie off their bodies in one way, summed over the boxes
_SAME_SIZE = 0.3  # The share by which a box's width and height may differ from those expected.
_VOTING, _LATELY = 0.19, 0.4  # s between votes, and since another sensor placed a body


class Camera:
    def __init__(self, tracker: Tracker, sensor: str) -> None:
        self._tracker, self._sensor, self._voted = tracker, sensor, -np.inf
        self._vote = Vote((_CELLS, _CELLS), (1.2, 1.2), _SIGHTINGS)

    def take(self, time: float, seen: CameraFeatures) -> None:
        frame = BoxFrame(self._sensor, time, seen)
        if abs(time - self._voted) > _VOTING:
            self._cast_votes(frame, min(abs(time - self._voted), 2 * _VOTING))
            self._voted = time
        self._tracker.update(frame)

    def _cast_votes(self, frame: BoxFrame, interval: float) -> None:
        """For the shift that would put each box on each body of its size that a range sensor sees."""
        tracker, facts = self._tracker, self._tracker.filters.facts
        observer = tracker.installation.observer(self._sensor)
        is_placed = (facts["role"] != FREE) & (facts["track"] < 0) & (facts["ranged"] > frame.time - _LATELY)
        expected = frame.expected(tracker.bank, (is_placed & (facts["kind"] >= CAR)).nonzero()[0], observer)
        boxes_low, boxes_high, low, high = (
            frame.boxes[:, None, :2],
            frame.boxes[:, None, 2:],
            expected[:, :2],
            expected[:, 2:],
        )
        sizes = boxes_high - boxes_low
        shifts = np.arctan((boxes_low + boxes_high) / 2) - np.arctan((low + high) / 2)
        is_pair = (np.abs(sizes - (high - low)) < _SAME_SIZE * sizes) & (np.abs(shifts) < _CELL * _CELLS / 2)
        is_pair = is_pair.all(axis=2)
        cells = np.rint(shifts[is_pair] / _CELL).astype(int) % _CELLS
        self._vote.add(
            tuple(cells.T), np.full(len(cells), interval), interval * np.count_nonzero(is_pair.any(axis=1))
        )
        if peak := self._vote.count(frame.time, (0, 0)):
            right, down = _CELL * ((np.array(peak.cell) + _CELLS // 2) % _CELLS - _CELLS // 2)
            # Bodies appear further right when the camera turns left, and lower when it turns up.
            turn = right * observer.axes[:, 2] - down * observer.axes[:, 1]
            columns = turn_columns(tracker.installation, self._sensor)
            is_foreseen = turn @ turn < 9 * tracker.installation.covariance[columns, columns].sum()
            tracker.recalibrate(
                Knock(self._sensor, columns, turn), was_followed=False, is_news=not is_foreseen
            )
