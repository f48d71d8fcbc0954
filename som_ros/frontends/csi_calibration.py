"""How a radio's CSI departs from msg/Csi.msg: what the site file states, and what the CSI itself shows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.site import LinearArray
from som_ros.radio.antenna_errors import AntennaErrors, Estimate
from som_ros.radio.conjugation import ConjugationWatch
from som_ros.radio.delays import delay_grid, signature
from som_ros.radio.panel import Panel
from som_ros.radio.paths import ResolvedPaths

_DB_PER_NEPER = 20 / np.log(10)
_Variance = Annotated[float, Field(ge=0, le=100)]


class Findings(NamedTuple):
    """In the site file's terms, so for the antennas in the order in which the CSI arrives."""

    phase_offsets: Array  # rad, the stated ones included. No ramp is added to those.
    phase_deviations: Array  # rad, of the part that is no ramp
    gains_db: Array  # against the mean of the antenna's row or polarisation
    conjugated: bool | None  # None until the echoes have shown it.
    misfit: float  # The median share of a front's power that is no plane wave, or NaN.
    looks: int  # The fronts that this rests on, each from another vehicle or direction.
    changes: int  # How often the phases were clearly other than stated or learned. The ramp is then unknown.


class _Learned(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)

    phases: list[Annotated[float, Field(ge=-100, le=100)]]
    gains: list[Annotated[float, Field(ge=-1, le=1)]]
    phase_variances: list[_Variance]
    gain_variances: list[_Variance]
    is_opposite: bool | None
    changes: int = Field(ge=0)


class CsiCalibration:
    """`accuracy` is the deviation of each antenna's phase in rad, where the site file states none."""

    def __init__(self, array: LinearArray, panel: Panel, accuracy: float) -> None:
        self._array = array
        accuracy = accuracy if array.phase_accuracy is None else array.phase_accuracy
        self._errors = AntennaErrors(panel, accuracy)
        self._sign = ConjugationWatch(is_stated=array.conjugated is not None or not accuracy)
        self._stated = np.exp(-1j * np.array(array.phase_offsets)) if array.phase_offsets else None

    @property
    def sine_variance(self) -> float:
        """What the unknown part of the antennas' bend adds to each path's."""
        return self._errors.sine_variance

    def corrected(self, response: Array) -> Array:
        """A (subcarriers, antennas) response with the right phases, sign and order. Its gains are kept."""
        array, errors = self._array, self._errors
        response = response if self._stated is None else response * self._stated
        response = response.conj() if array.conjugated else response
        response = response[:, ::-1] if array.reversed else response
        response = response if errors.is_exact else response * np.exp(-1j * errors.estimate.errors.imag)
        return response.conj() if self._sign.is_opposite else response

    def levels(self) -> Array | None:
        """The factor that evens out each antenna's gain, or None if none is needed."""
        return None if self._errors.factors is None else np.abs(self._errors.factors)

    def add(
        self, vehicle_id: str, response: Array, unjumped: Array, subcarriers: Array, paths: ResolvedPaths
    ) -> bool:
        """Learn from a response that is corrected and evened out. True if the corrections have moved far."""
        grid = delay_grid(subcarriers, response.shape[1])
        front = self._as_stated(signature(grid.taps(response)))
        straight = front if unjumped is response else self._as_stated(signature(grid.taps(unjumped)))
        sine = float(paths.sines[0]) * (-1 if self._sign.is_opposite else 1)
        has_moved = self._errors.add(vehicle_id, sine, front, straight)
        return self._sign.add(vehicle_id, paths, grid) or has_moved

    def _as_stated(self, front: Array) -> Array:
        front = front.conj() if self._sign.is_opposite else front
        return front if self._errors.factors is None else front / self._errors.factors

    def findings(self) -> Findings:
        array, errors, is_opposite = self._array, self._errors, self._sign.is_opposite
        order = slice(None, None, -1 if array.reversed else 1)
        found = errors.estimate.errors[order]
        offsets = np.array(array.phase_offsets or 0.0) + found.imag * (-1 if array.conjugated else 1)
        return Findings(
            offsets - 2 * np.pi * np.round(offsets / (2 * np.pi)),
            np.sqrt(errors.estimate.phase_variances[order]),
            _DB_PER_NEPER * found.real,
            None if is_opposite is None else is_opposite != bool(array.conjugated),
            float(np.median(errors.misfits)) if len(errors.misfits) else np.nan,
            len(errors.misfits),
            errors.changes,
        )

    def estimates(self) -> dict[str, str]:
        found = self.findings()
        phases = " ".join(f"{phase:.3f}" for phase in found.phase_offsets)
        phases += f" rad, each to {found.phase_deviations.max():.3f}, up to a ramp"
        if found.changes:
            phases += "; not as stated, so learned afresh"
        conjugated = "unknown" if found.conjugated is None else str(found.conjugated).lower()
        return {
            "csi phase_offsets": "as stated" if self._errors.is_exact else phases,
            "csi gains": " ".join(f"{gain:.1f}" for gain in found.gains_db) + " dB",
            "csi conjugated": conjugated + ("; not as stated" if self._sign.is_opposite else ""),
        }

    def learned(self) -> dict[str, Any]:
        errors, phase_variances, gain_variances = self._errors.estimate
        return _Learned(
            phases=errors.imag.tolist(),
            gains=errors.real.tolist(),
            phase_variances=phase_variances.tolist(),
            gain_variances=gain_variances.tolist(),
            is_opposite=self._sign.is_opposite,
            changes=self._errors.changes,
        ).model_dump()

    def resume(self, learned: Mapping[str, Any]) -> None:
        try:
            saved = _Learned.model_validate(learned if not isinstance(learned, Mapping) else dict(learned))
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise SomError(f"the saved CSI calibration is damaged: {place}: {fault['msg']}") from None
        columns = saved.phases, saved.gains, saved.phase_variances, saved.gain_variances
        if {len(column) for column in columns} != {self._array.antennas}:
            raise SomError(f"the saved CSI calibration is not for {self._array.antennas} antennas")
        phases, gains, phase_variances, gain_variances = np.array(columns)
        errors = gains + 1j * phases * phase_variances.any()
        self._errors.resume(Estimate(errors, phase_variances, gain_variances), saved.changes)
        self._sign.is_opposite = saved.is_opposite
