"""One vehicle's broadcast positions, and how much they jitter."""

from __future__ import annotations

from collections import deque
from statistics import median

import numpy as np

from som_ros.core.geometry import Array
from som_ros.world.tracker.antennas import Position
from som_ros.world.tracker.installation import POSITION

_USUAL_ACCURACY, _BEST_ACCURACY = 2.0, 0.02  # m on each axis: if none is stated, and of a survey receiver
_FIRST_JITTER, _LEAST_JITTER = 0.07, 0.03  # m; a receiver smooths its fixes
_CLOSE = 0.35  # s over three fixes, within which driving bends their line less than they jitter
_JITTER_IN_BEND = 0.55  # of the median distance of a fix from halfway between its neighbours, in the plane
_KEPT = 15


class Broadcasts:
    def __init__(self) -> None:
        self._fixes: deque[tuple[float, complex]] = deque(maxlen=3)
        self._bends = deque([_FIRST_JITTER / _JITTER_IN_BEND], maxlen=_KEPT)

    def position(self, time: float, place: Array, accuracy: float) -> Position:
        """`accuracy` is as stated, or 0."""
        self._fixes.append((time, complex(*place[:2])))
        if len(self._fixes) == 3:
            (start, first), (when, middle), (end, last) = self._fixes
            if start < when < end < start + _CLOSE:
                self._bends.append(abs(first + (last - first) * (when - start) / (end - start) - middle))
        jitter = max(_JITTER_IN_BEND * median(self._bends), _LEAST_JITTER)
        accuracy = max(accuracy or _USUAL_ACCURACY, _BEST_ACCURACY)
        return Position(POSITION, time, np.array(place[:2], float), float(accuracy), jitter)
