"""Counting the messages of one topic that never arrived."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from statistics import fmean, median_low

_PAUSE = 2.0  # s. A longer gap is a sensor that stopped, which is reported as silence.
_STEPS = 15  # That many of the last steps between stamps give the period.
_FEWEST_STEPS = 3


class Losses:
    """By the publisher's sequence numbers or, as Cyclone DDS and Humble give none, by frames' stamps."""

    def __init__(self) -> None:
        self.basis = "nothing"  # What the last count rested on.
        self._sequence = 0
        self._stamp: float | None = None
        self._steps: deque[float] = deque(maxlen=_STEPS)

    def count(self, heard: int, sequence: int | None, stamps: Sequence[float] = ()) -> int:
        """How many are missing up to a batch of `heard` messages, whose last has the number `sequence`.

        `stamps`, in s, are the batch's if its sensor has a fixed rate.
        """
        self.basis = "sequence numbers" if sequence else "stamps" if stamps else "nothing"
        last, self._sequence = self._sequence, sequence or 0
        if sequence:
            return max(sequence - last - heard, 0) if last else 0
        return sum(map(self._skipped, stamps))

    def _skipped(self, stamp: float) -> int:
        step, self._stamp = 0.0 if self._stamp is None else stamp - self._stamp, stamp
        if not 0 < step <= _PAUSE:
            return 0
        self._steps.append(step)
        usual = median_low(self._steps)
        period = fmean(each for each in self._steps if abs(each - usual) < usual / 2)  # Jitter averages out.
        return max(round(step / period) - 1, 0) if len(self._steps) > _FEWEST_STEPS else 0
