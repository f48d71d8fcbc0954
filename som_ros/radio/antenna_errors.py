"""Each antenna's error of phase and gain, learned blindly from the fronts of ordinary traffic.

An echo bends each front in another way, and the antennas bend them all alike. A phase ramp looks like another
direction, so none is learned: the phases never have a least-squares ramp against the site file's.

A vehicle counts once in each direction, so one that stands does not prevail. Gains are corrected by up to
6 dB. Phases that the site file calls exact are kept unless they are clearly wrong.

Phases that are wholly other than stated, as after a radio's restart, are learned afresh once three vehicles
or six directions agree on them. Diagnostics then say `not as stated`, and the ramp could be anything. On an
uneven array it is then the one that centres the traffic, so that no sine leaves the range.

On 20 simulated streets and junctions with errors of 20 degrees, the bend that is left is 0.025 rad or less
after 0.3 s of traffic, and typically 0.003 rad after 1 s. A restart is learned in 0.3 to 1.2 s, and
conjugation mostly within 1 s.

- Two antennas have no bend, so only their gains and sign are learned. One wideband matrix does not show the
  sign.
- The phases of a radio that jumps with each packet are not learned. State them, with their accuracy.
- A change by whole quarter turns is taken for a jump. A change of under 7 degrees is followed only as traffic
  passes.
"""

from __future__ import annotations

from collections import Counter, deque
from typing import NamedTuple

import numpy as np

from som_ros.core.geometry import Array
from som_ros.radio.fronts import PlaneWaves, Ripples
from som_ros.radio.jumps import ALIASES
from som_ros.radio.panel import Panel

_CELL = 0.02  # of the sine. One vehicle's fronts from within a cell share their echoes, and count once.
_MOST_LOOKS, _LEAST_LOOKS, _MOST_VALUES = 256, 32, 4096  # Kept; the last is looks times antennas.
_FIRST_FIT, _CHECK_EVERY, _FIT_EVERY = 3, 16, 128  # messages; the last two once many have come
_NEWS = 0.3  # The share of new looks that calls for a fit sooner.
_RECENT = 48  # messages in which a change is sought
_GAIN_ERROR = 0.15  # Np, the deviation of a receiver's gain before any is heard: 1.3 dB
_MOST_GAIN = 0.7  # Np, or 6 dB. A dead antenna's noise must stay small.
_ECHO_RIPPLE = 0.05  # rad and Np by which echoes typically ripple a front, on ray-traced streets
_ECHO_FREEDOM = 1.0  # How many measured values that typical ripple is worth.
_CORRELATED = 0.5  # A vehicle's n looks are worth n to this power of independent ones.
_PLANE = 0.02  # The share of a front's power that may be no plane wave, if it is to confirm the phases.
# New phases must help this share of the looks, and leave half this share of misfit.
_AGREEING, _BETTER = 0.8, 0.3
_CHANGE = 0.12  # rad RMS, the least change that is taken for a restart
_AGREEING_LOOKS, _AGREEING_VEHICLES = 6, 3  # Looks, or else vehicles, that must agree on it.
_ON_A_QUARTER = 0.12  # rad by which the bends of a jump may miss whole quarter turns
_KNOWN = 0.1  # rad. Phases that are known so well can tell a jump from a fixed error.
_UNEQUAL, _CLEARLY = 0.03, 3.0  # Np RMS and deviations, from which an exact array's gains are corrected
_NEARLY, _RAMPS = 0.45, 15  # rad RMS within which phases are still nearly as stated, and ramps tried if not
_ANY_PHASE = np.pi / 3**0.5  # rad, the deviation of a phase that could be anything
_OVER_GAINS = 1.5  # times the change of the gains, which a change of the phases must pass


class Estimate(NamedTuple):
    """Against the site file, in the order and sign of CSI that has its corrections."""

    errors: Array  # (antennas,) the logarithm of each one's gain: Np, and j times rad
    phase_variances: Array  # (antennas,) rad^2
    gain_variances: Array  # (antennas,) Np^2


def _cell(vehicle_id: str, sine: float) -> tuple[str, int]:
    return vehicle_id, round(sine / _CELL)


class AntennaErrors:
    """Of one receiver. `accuracy` is the deviation of each phase in the site file, in rad."""

    def __init__(self, panel: Panel, accuracy: float) -> None:
        self._waves, self._can_jump = PlaneWaves(panel), panel.is_plain
        antennas = len(panel.positions)
        self._most_looks = min(max(_MOST_VALUES // antennas, _LEAST_LOOKS), _MOST_LOOKS)
        self._looks: dict[tuple[str, int], Array] = {}  # The latest front from each vehicle and cell.
        self._recent: deque[tuple[tuple[str, int], Array]] = deque(maxlen=_RECENT)
        self._messages = self._fitted_at = self._checked_at = self._new_looks = 0
        self.changes = 0  # How often the phases were found to be other than stated or learned.
        self.misfits = np.zeros(0)  # For each look, the share of its power that is no plane wave.
        self.factors: Array | None = None  # What undoes the errors, or None to leave the CSI as it is.
        self.sine_variance = 0.0  # From the part of the bend that is still unknown.
        ones = np.ones(antennas)
        self._prior = Estimate(0j * ones, accuracy**2 * ones, _GAIN_ERROR**2 * ones)
        self._is_confirmed = accuracy < _KNOWN
        self.estimate: Estimate
        self._adopt(self._prior)

    @property
    def is_exact(self) -> bool:
        """Whether the phases are held to the site file's."""
        return not np.count_nonzero(self._prior.phase_variances)

    def resume(self, estimate: Estimate, changes: int) -> None:
        """Start from an earlier run's estimate. The radio may have been restarted or have drifted since."""
        phases, gains = estimate[1:]
        drift = _ECHO_RIPPLE**2 / _AGREEING_LOOKS
        self._prior = Estimate(estimate.errors, phases + drift * phases.any(), gains + drift)
        self._is_confirmed, self.changes = bool(phases.mean() < _KNOWN**2), changes
        self._looks.clear()
        self._adopt(estimate)

    def add(self, vehicle_id: str, sine: float, front: Array, unjumped: Array) -> bool:
        """Hear a front, as it came and with any jump undone. True if the phases have moved far."""
        cell = _cell(vehicle_id, sine)
        self._recent.append((cell, front))
        self._new_looks += self._looks.pop(cell, None) is None
        # Until the phases are known, their errors can pass for jumps.
        self._looks[cell] = unjumped if self._is_confirmed else front
        if len(self._looks) > self._most_looks:
            del self._looks[next(iter(self._looks))]
        self._messages += 1
        if self._messages < _FIRST_FIT:
            return False
        before, pause, has_changed = self.estimate.errors.imag, self._messages // 4, False
        if self._messages - self._checked_at >= min(pause, _CHECK_EVERY):
            self._checked_at = self._messages
            has_changed = self._seek_change()
        has_news = has_changed or self._new_looks > _NEWS * len(self._looks)
        if has_news or self._messages - self._fitted_at >= min(pause, _FIT_EVERY):
            self._fitted_at, self._new_looks = self._messages, 0
            self._refit()
            return has_changed or _rms(self.estimate.errors.imag - before) > _KNOWN
        return False

    def _refit(self) -> None:
        fronts, worths = np.array(list(self._looks.values())), _worths(list(self._looks))
        estimate, ripples = self._improved(self.estimate, self._prior, fronts, worths)
        if not self._is_confirmed:
            estimate, ripples = self._improved(estimate, self._prior, fronts, worths)
            # Phases that jump from message to message have no mean.
            recent_misfits = self._misfits(np.array([front for _, front in self._recent]), estimate.errors)
            if np.median(recent_misfits) > 3 * _PLANE:
                self.misfits = ripples.misfits
                return
            self._is_confirmed = bool(len(fronts) >= _AGREEING_LOOKS and np.median(recent_misfits) < _PLANE)
        self.misfits = ripples.misfits
        self._adopt(estimate)

    def _improved(
        self, start: Estimate, prior: Estimate, fronts: Array, worths: Array
    ) -> tuple[Estimate, Ripples]:
        """A Gauss-Newton step, with weights as for Student's t: a front that echoes bend counts little."""
        waves, ripples = self._waves, self._waves.ripples(fronts * np.exp(-start.errors))
        values = ripples.values.real.clip(-1, 1) + 1j * ripples.values.imag.clip(-1, 1)
        antennas, to_prior = fronts.shape[1], prior.errors - start.errors
        step, unknown = np.zeros(antennas, complex), start.phase_variances + start.gain_variances
        for _ in range(3):
            left = (ripples.shares * (np.abs(values - step) ** 2 + unknown / 2)).sum(axis=1)
            variances = (_ECHO_FREEDOM * _ECHO_RIPPLE**2 + left) / (_ECHO_FREEDOM + waves.freedom)
            weights = ripples.shares * (worths / np.maximum(variances, 1e-4))[:, None]
            total, pull = weights.sum(axis=0), (weights * values).sum(axis=0)
            phases = prior.phase_variances / (1 + prior.phase_variances * total)
            gains = prior.gain_variances / (1 + prior.gain_variances * total)
            offset = pull - total * to_prior
            step, unknown = to_prior + gains * offset.real + 1j * phases * offset.imag, phases + gains
        levels = (start.errors + step).real
        levels = (levels - waves.group_means(levels)).clip(-_MOST_GAIN, _MOST_GAIN)
        return Estimate(levels + 1j * (start.errors.imag + waves.bend(step.imag)), phases, gains), ripples

    def _seek_change(self) -> bool:
        """Start afresh if the latest fronts agree on phases that are clearly not the present ones."""
        recent, errors = dict(self._recent), self.estimate.errors
        if not self._waves.bends or (
            len(recent) < _AGREEING_LOOKS and len({id_ for id_, _ in recent}) < _AGREEING_VEHICLES
        ):
            return False
        fronts = np.array(list(recent.values()))
        misfits = self._misfits(fronts, errors)
        if np.mean(misfits > _CHANGE**2) < _AGREEING:
            return False
        found, prior = self._from_scratch(fronts, _worths(list(recent)))
        ratios = self._misfits(fronts, found.errors) / (misfits + 1e-9)
        if np.mean(ratios < 1) < _AGREEING or np.mean(ratios < _BETTER) < 0.5:
            return False
        change = self._waves.ripples(np.exp(1j * (found.errors - errors).imag)[None])
        # An echo that they all share would ripple the magnitudes as much as the phases.
        least = max(_CHANGE, _OVER_GAINS * _rms((found.errors - errors).real) * self._is_confirmed)
        if change.misfits[0] < least**2 or self._is_jump(found.errors - errors):
            return False
        expected = 0.0 if self._is_confirmed else 2 * self._prior.phase_variances.mean()
        if change.misfits[0] < -np.expm1(-expected):
            return False  # The ordinary fit gets there.
        self.changes += 1
        self._prior, self._looks, self._is_confirmed = prior, recent, True
        self._messages = self._checked_at = _FIRST_FIT
        self.estimate = found
        return True

    def _from_scratch(self, fronts: Array, worths: Array) -> tuple[Estimate, Estimate]:
        """An estimate for phases that could be anything, and its prior.

        One clean front is the errors times a ramp. That ramp is taken off which leaves the least of them or,
        if much is left and a wrong ramp could put fronts out of sight, that which centres the traffic.
        """
        waves, levels = self._waves, self.estimate.errors.real
        magnitudes = np.abs(fronts) * np.exp(-levels)
        uneven = (magnitudes - waves.group_means(magnitudes)).std(axis=1) / magnitudes.mean(axis=1)
        clean = np.exp(1j * np.angle(fronts[uneven.argmin()]))
        phases = waves.bend(np.angle(1 + waves.ripples(clean[None]).values[0]))
        if not waves.has_every_ramp and _rms(phases) > _NEARLY:
            trials = np.angle(clean / waves.level(np.linspace(-1, 1, _RAMPS)))
            misfits = np.array([self._misfits(fronts, levels + 1j * trial).mean() for trial in trials])
            fitting = np.flatnonzero(misfits < misfits.min() + _PLANE / 4)
            phases = trials[fitting[len(fitting) // 2]]
        ones = np.ones(len(levels))
        prior = Estimate(levels + 1j * phases, _ANY_PHASE**2 * ones, _GAIN_ERROR**2 * ones)
        estimate = prior._replace(phase_variances=_ECHO_RIPPLE**2 * ones)
        for _ in range(2):
            estimate = self._improved(estimate, prior, fronts, worths)[0]
        return estimate, prior

    def _is_jump(self, change: Array) -> bool:
        """Whole quarter turns are left to `JumpWatch`, which keeps the sine right up to an alias."""
        misses = np.angle(np.exp(1j * ALIASES * np.diff(change.imag, 2))) / ALIASES
        return bool(self._can_jump and self._is_confirmed and np.abs(misses).max() < _ON_A_QUARTER)

    def _misfits(self, fronts: Array, errors: Array) -> Array:
        return self._waves.ripples(fronts * np.exp(-errors)).misfits

    def _adopt(self, estimate: Estimate) -> None:
        self.estimate = estimate
        least = max(_UNEQUAL, _CLEARLY * estimate.gain_variances.mean() ** 0.5 * (self.factors is None))
        is_needed = _rms(estimate.errors.real) > least if self.is_exact else estimate.errors.any()
        self.factors = np.exp(-estimate.errors) if is_needed else None
        # What is unknown may be an echo's bend, whose tilt would then be as large and no longer be measured.
        unknown = min(float(estimate.phase_variances.mean()), _KNOWN**2)
        self.sine_variance = unknown * self._waves.tilt if self._waves.bends else 0.0


def _worths(cells: list[tuple[str, int]]) -> Array:
    """Of each look, against an independent one."""
    counts = Counter(vehicle_id for vehicle_id, _ in cells)
    return np.array([counts[vehicle_id] ** (_CORRELATED - 1) for vehicle_id, _ in cells])


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
