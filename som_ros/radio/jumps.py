"""Antennas whose phases jump by quarter or half turns, as those of Wi-Fi chips do.

Jumps that bend a wave front can be seen in one estimate, and undone. Jumps that grow evenly along the array
look just like another angle, so what is left is a sine that has four aliases, 1 / (4 spacing) apart.
Those, which are all that two antennas have, show only as a leap from a vehicle's previous estimate.

Which messages are ambiguous depends on the sign of a jump:
- A front that quarter turns make plane, or flatter just as it changes: that message and, if the sign is
  clear, the vehicle's next five.
- Three clear ones in 16 messages, or a steady bearing that leaps by exactly an alias: those of all vehicles,
  for 60 s or until two have shown that their fronts did not change.
- On up to four antennas, another leap that no echo explains: the vehicle's next messages; until it leaps
  back, and 60 s at most, if the leap was close to an alias.

The limits are:
- An even jump that comes before a vehicle is heard cannot be seen in its CSI. On two antennas every jump is
  even, on three a quarter or a half of them, and on four an eighth or fewer. A radio that starts in such a
  state, or stays in it for over 60 s, gives a wrong bearing with a small deviation. Cameras then refuse the
  CSI if it matches no vehicle. Calibrate again after each reset of such a radio.
- Leaps are seen only in CSI that comes at 4 Hz or more, at half a wavelength. An echo near the alias, or
  fading, can hide one. On two antennas that is common, and the bearing is then wrong with a small deviation.
- On up to four antennas, a sine that moves by 0.25 from one message to the next can pass for a leap. Sound
  fast, near vehicles at 10 Hz or more.
- On up to four antennas, strong echoes at the direct path's delay are often taken for a jump. On any array,
  so can be fixed phase errors, until they are learned.
"""

from __future__ import annotations

from cmath import phase
from collections import deque
from dataclasses import dataclass, field
from math import log, pi
from statistics import fmean

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.limits import MAX_VEHICLES
from som_ros.core.reasons import Reason, ReasonCode
from som_ros.radio.delays import delay_grid, powers_of_rows, row_powers
from som_ros.radio.paths import FEW_ANTENNAS, ResolvedPaths, resolve_paths

AMBIGUOUS = 1.0  # Added to the deviation of a sine that has such aliases. No other deviation is as large.
ALIASES = 4
JUMPING = Reason(
    ReasonCode.AMBIGUOUS | ReasonCode.CALIBRATION, "the antennas' phases jump, or need `som calibrate`"
)

_QUARTER = 2 * pi / ALIASES
_TURNS = np.array([1, 1j, -1, -1j])
# The power that is no plane wave once bends are undone, over that before: for a jump to be likely, and clear.
_LIKELY, _CLEAR = 0.6, 0.15
_PLANE = 0.03  # rad^2 of phase, as errors of 10 degrees give. Quarter turns leave more of most random fronts.
_LEAST_SNR = 10.0  # Of one antenna's tap, which gives its phase to 0.2 rad.
_MEMORY_NS = 60 * NANOSECONDS  # How long a radio that has jumped is distrusted.
_RECENT, _PROOF = 16, 3  # So many clear bends in so many messages prove it.
_UNCHANGED_VEHICLES = 2  # Vehicles whose fronts went on unchanged, to show that another's echoes misled.
_HOLD_OFF = 5  # Messages of a vehicle that stay ambiguous after one that may have jumped.
_LONGEST_GAP = 0.13  # s times the spacing in wavelengths, over which a vehicle's phases can be predicted
_SHORTEST_GAP = 0.08  # s; a rate from less would be noise
_STEADY_MESSAGES, _STEADY, _ON_A_QUARTER = (
    6,
    0.15,
    0.35,
)  # The last two are residuals in rad: usual, and one's.
_SAME_LEVELS = 0.01  # The most that a jump changes a unit signature's magnitudes by, squared.
_MOST_TAPS = 16
# Two paths have changed places if the weaker had this share before or after, or this product of the two.
_SWAP_SHARE, _SWAP_PRODUCT = 0.3, 0.05
_SAME_WAVE, _SIGNIFICANT = (
    0.9,
    0.02,
)  # A tap's share of power in a given signature, and in the strongest tap's.


@dataclass
class _PhaseTrack:
    """One vehicle's phase steps from antenna to antenna, over time."""

    stamp_ns: int
    steps: Array
    taps: Array
    rate: float = 0.0  # rad/s
    leaps: set[int] = field(default_factory=set)  # The steps' latest changes, in quarter turns.
    turns: int = 0  # The sum of those that may have been jumps.
    turned_ns: int = 0
    hold_off: int = 0
    steady_count: int = 0  # Messages since the latest leap, bend or gap, and that one's stamp.
    steady_since_ns: int = 0
    residuals: deque[float] = field(default_factory=lambda: deque(maxlen=_STEADY_MESSAGES))


class JumpWatch:
    """Of one receiver, whose jumps all vehicles share."""

    def __init__(self, spacing: float) -> None:
        self.is_evident = False  # Of the latest estimate. Or else an echo may only have taken over.
        self._spacing = spacing
        self._tracks: dict[str, _PhaseTrack] = {}
        self._bends: deque[bool] = deque(maxlen=_RECENT)
        self._jumped_ns: int | None = None
        self._suspected_ns = 0  # When the present distrust began.
        self._unchanged: set[str] = set()

    def step(
        self, vehicle_id: str, stamp_ns: int, response: Array, subcarriers: Array, paths: ResolvedPaths
    ) -> tuple[Array, ResolvedPaths, bool]:
        """A (subcarriers, antennas) response and its paths, bends undone, and whether they have aliases."""
        taps = _significant(delay_grid(subcarriers, response.shape[1]).taps(response))
        steps = taps[0, 1:] * taps[0, :-1].conj()
        track = self._tracks.pop(vehicle_id, None) or _PhaseTrack(stamp_ns, steps, taps)
        self._tracks[vehicle_id] = track
        if len(self._tracks) > MAX_VEHICLES:
            del self._tracks[next(iter(self._tracks))]
        is_flat = len(subcarriers) == 1
        has_leapt = self._follow(track, stamp_ns, steps, taps, is_flat=is_flat)

        factors, rest, misfit = _straightening(taps[0], steps)
        # Quarter turns make any bent front somewhat flatter. That says little, unless the bend is new.
        is_suspect = self._has_jumped(stamp_ns) or track.hold_off > 0 or len(track.leaps) > 1
        # In one wideband matrix every echo bends the front, so only a clear bend counts.
        is_likely = not is_flat and (misfit < _PLANE or is_suspect)
        is_bent = False
        if factors is not None and (rest < _CLEAR or is_likely):
            other = resolve_paths(response * factors, subcarriers, self._spacing)
            if is_bent := _is_better(other, paths, *response.shape):
                response, paths = response * factors, other
        is_clear = is_bent and rest < _CLEAR
        # Fading bends a few antennas' wideband front that clearly too often for it to prove anything.
        self._bends.append(is_clear and not (is_flat and len(steps) < FEW_ANTENNAS))

        # One subcarrier cannot show that an echo was there before.
        has_leapt = has_leapt and (is_bent or (len(track.leaps) == 1 and not is_flat))
        if has_leapt or (self._bends[-1] and sum(self._bends) >= _PROOF):
            if not self._has_jumped(stamp_ns):
                self._suspected_ns, self._unchanged = stamp_ns, set()
            self._jumped_ns = stamp_ns
        self._test_false_alarm(vehicle_id, track, is_unchanged=track.leaps == {0} and not is_bent)
        if is_clear:
            track.hold_off = _HOLD_OFF + 1
        self.is_evident = is_bent or self._has_jumped(stamp_ns)
        return response, paths, self.is_evident or track.hold_off > 0 or track.turns != 0

    def _test_false_alarm(self, vehicle_id: str, track: _PhaseTrack, *, is_unchanged: bool) -> None:
        """All vehicles share a jump. If some went on unchanged through it, there was none."""
        track.steady_count, track.steady_since_ns = (
            (track.steady_count + 1, track.steady_since_ns) if is_unchanged else (0, track.stamp_ns)
        )
        if (
            track.steady_count >= _STEADY_MESSAGES
            and track.steady_since_ns < self._suspected_ns < track.stamp_ns
        ):
            self._unchanged.add(vehicle_id)
            if len(self._unchanged) >= _UNCHANGED_VEHICLES:
                self._jumped_ns, self._suspected_ns, self._unchanged = None, 0, set()

    def _has_jumped(self, stamp_ns: int) -> bool:
        return self._jumped_ns is not None and abs(stamp_ns - self._jumped_ns) < _MEMORY_NS

    def _follow(self, track: _PhaseTrack, stamp_ns: int, steps: Array, taps: Array, *, is_flat: bool) -> bool:
        """Update a track. True if it has leapt as no motion and no echo explains."""
        gap, before, earlier_taps = (stamp_ns - track.stamp_ns) / NANOSECONDS, track.steps, track.taps
        track.stamp_ns, track.steps, track.taps = stamp_ns, steps, taps
        track.hold_off = max(track.hold_off - 1, 0)
        if abs(stamp_ns - track.turned_ns) > _MEMORY_NS:
            track.turns = 0
        if not 0 < gap * self._spacing < _LONGEST_GAP:
            track.rate, track.leaps = 0.0, set()
            track.residuals.clear()
            return False
        changes = [phase(turn) - track.rate * gap for turn in (steps * before.conj()).tolist()]
        quarters = [round(change / _QUARTER) for change in changes]
        residuals = [change - _QUARTER * quarter for change, quarter in zip(changes, quarters, strict=True)]
        residual = (sum(one * one for one in residuals) / len(residuals)) ** 0.5
        is_first = not track.residuals
        was_predicted = not is_first and track.residuals[-1] < _ON_A_QUARTER**2
        track.residuals.append(residual * residual)
        leaps, earlier_leaps = {quarter % ALIASES for quarter in quarters}, track.leaps
        track.leaps, is_off = leaps, residual > _ON_A_QUARTER
        if leaps != {0} and is_off:
            track.rate = 0.0
        else:
            track.rate += sum(residuals) / len(residuals) / max(gap, _SHORTEST_GAP)
        if leaps == {0}:
            return False

        # When an echo takes over, it was there before, and the path that it outdoes still is.
        echoes = _power_of(steps, earlier_taps), _power_of(before, taps)
        # A jump leaves the magnitudes as they were, which fading does not.
        is_level = np.square(np.abs(taps[0]) - np.abs(earlier_taps[0])).sum() < _SAME_LEVELS
        is_steady = len(track.residuals) == _STEADY_MESSAGES and fmean(track.residuals) < _STEADY**2
        is_exact = is_level and residual < _STEADY
        # The same leap time after time is a vehicle too fast for the rate to have been found.
        is_repeated = leaps == earlier_leaps
        # One wideband matrix shows no echo but by the fading that it brings.
        is_path_swap = (
            max(echoes) > _SWAP_SHARE or echoes[0] * echoes[1] > _SWAP_PRODUCT or (is_flat and not is_steady)
        )
        # On few antennas many jumps bend nothing, so a leap that proves none still starts a hold-off.
        if len(steps) < FEW_ANTENNAS and len(leaps) == 1 and not is_path_swap:
            if not (was_predicted and is_off):
                track.hold_off = _HOLD_OFF
            if is_level and not is_off and (was_predicted or is_first):
                track.turns, track.turned_ns = (track.turns + max(leaps)) % ALIASES, stamp_ns
            if is_repeated and max(leaps) % 2:
                track.turns = 0
        return bool(is_steady and is_exact and not is_repeated and not any(echoes))


def _straightening(front: Array, steps: Array) -> tuple[Array | None, float, float]:
    """The quarter turns that make a signature plane, if any do, and what they leave.

    That is a share of its misfit, and the variance of its phases in rad^2.
    Of the four sets of turns that do it, this is the one that turns the fewest antennas.
    """
    if max(abs(phase(turn)) for turn in (steps * steps[0].conjugate()).tolist()) < _QUARTER / 2:
        return None, 1.0, 0.0
    angles = np.angle(steps)
    usual = np.angle(np.abs(steps) @ np.exp(1j * ALIASES * angles)) / ALIASES
    turns = np.append(0, np.cumsum(np.round((angles - usual) / _QUARTER))).astype(int)
    choices = (turns + np.outer(np.arange(ALIASES), np.arange(len(turns)))) % ALIASES
    best = max(choices, key=lambda choice: np.bincount(choice).max())
    factors = _TURNS[best].conj()
    phases = np.exp(1j * np.angle(front)) / np.sqrt(len(front))  # Unequal gains do not hide a jump in these.
    spectra = np.abs(np.fft.fft([front * factors, phases * factors, front, phases], 32 * len(front)))
    misfits = 1 + 1e-6 - spectra.max(axis=1) ** 2 / len(front)
    rests = misfits[:2] / misfits[2:]
    return factors if rests.min() < _LIKELY else None, float(rests[0]), float(misfits[1])


def _is_better(straightened: ResolvedPaths, paths: ResolvedPaths, count: int, antennas: int) -> bool:
    """Noise bends a front too, and so do two waves that come at once. Few antennas cannot tell the latter."""
    if antennas <= FEW_ANTENNAS:
        return bool(count * straightened.powers[0] > _LEAST_SNR * straightened.unexplained)
    choice = (antennas - 1) * log(ALIASES)
    return _cost(straightened, count * antennas) + choice < _cost(paths, count * antennas)


def _cost(paths: ResolvedPaths, size: int) -> float:
    """Schwarz's criterion, for four real parameters a path and so many complex samples."""
    return size * log(paths.unexplained + 1e-4) + 2 * log(2 * size) * len(paths.sines)


@kernel
def _significant(taps: Array) -> Array:
    """The strongest of some (delays, antennas) taps, from the strongest on, which gets unit norm."""
    powers, significant = powers_of_rows(taps), np.empty((_MOST_TAPS, taps.shape[1]), np.complex64)
    strongest = powers.max() + 1e-30
    for rank in range(_MOST_TAPS):
        tap = powers.argmax()
        if rank and powers[tap] + 1e-30 <= _SIGNIFICANT * strongest:
            return significant[:rank]
        powers[tap] = -np.inf
        for antenna in range(taps.shape[1]):
            significant[rank, antenna] = taps[tap, antenna] * strongest**-0.5
    return significant


def _power_of(steps: Array, taps: Array) -> float:
    """That of the strongest of some (delays, antennas) taps which has these phase steps, or 0."""
    front, powers = np.exp(1j * np.append(0, np.cumsum(np.angle(steps)))), row_powers(taps)
    share = 1 - (1 - _SAME_WAVE) * min(len(steps) / 3, 1)  # Few antennas make any two waves alike.
    return float(powers[np.abs(taps @ front.conj()) ** 2 > share * len(front) * powers].max(initial=0))
