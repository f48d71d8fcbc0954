"""The angular content of a sub-6 GHz channel estimate (MMFF-Net III-A1)."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from math import log
from typing import Any

import numpy as np
from pydantic import Field

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.core.limits import MAX_CSI_VALUES, check_count
from som_ros.core.messages import Csi, CsiFeatures, degraded_by
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode
from som_ros.core.settings import Settings
from som_ros.core.site import LinearArray
from som_ros.core.site_sensors import EXACT, Accuracy
from som_ros.frontends.csi_calibration import CsiCalibration, Findings
from som_ros.radio.arrays import dft_sines, from_sines, responses, steering
from som_ros.radio.delays import delay_grid, row_powers, signature
from som_ros.radio.jumps import AMBIGUOUS, JUMPING, JumpWatch
from som_ros.radio.layout import LayoutWatch
from som_ros.radio.major_beams import major_beams
from som_ros.radio.nulls import occupied
from som_ros.radio.panel import Panel
from som_ros.radio.panel_paths import PanelResolver, group_spectra
from som_ros.radio.paths import ResolvedPaths, resolve_paths, together, without_a_plane_wave
from som_ros.radio.plane_waves import Waves, at_other_delays
from som_ros.radio.silence import SilenceWatch

_CARRIER_TOLERANCE = 0.02  # of the site file's. Another channel of its band shifts a sine by no more.
_WIDEST_OFFSET = 0.2  # of the carrier. A larger one is an absolute frequency.
_NOISE_PEAK = 3.0  # A path must stand this far above the highest peak that noise would give.


class CsiSettings(Settings):
    codebook_size: int = Field(default=64, ge=2, le=1024, description="B, the beams of eq. 2")
    major_beams: int = Field(default=2, ge=1, le=64, description="G, the beams that eq. 3 keeps")
    snr: float = Field(default=10.0, gt=0, description="rho of eq. 2, for CSI of mean power 1")


def _energy(values: Array) -> float:
    return float(np.vdot(values, values).real)


@bare_kernel
def _live_antennas(response: Array, rows: Array) -> int:
    """How many have anything but zeros in some rows."""
    count = 0
    for antenna in range(response.shape[1]):
        for row in rows:
            if response[row, antenna] != 0:
                count += 1
                break
    return count


@cache
def _compile_kernels() -> None:
    """So that no sounding waits for them."""
    response, subcarriers = np.ones((4, 2), complex), np.arange(4.0)
    grid = delay_grid(subcarriers, 2)
    JumpWatch(0.5).step("", 0, response, subcarriers, resolve_paths(response, subcarriers, 0.5))
    occupied(response, grid)
    without_a_plane_wave(subcarriers)
    at_other_delays(response, np.ones((1, 4), complex))
    waves = Waves(np.ones((1, 2), complex), np.ones(4, complex), np.array([0, 2]))
    waves.refine(response, np.ones((2, 1)), 1)
    group_spectra(grid.taps(response), np.ones((2, 2), np.complex64), np.array([0, 2]))
    together(subcarriers)
    row_powers(signature(grid.taps(response)).astype(np.complex64)[None])
    major_beams(response, response, 1.0, 1)
    _live_antennas(response, grid.order)


class CsiFrontend:
    """`accuracy` is that of the antennas' phases, where the site file states none."""

    def __init__(self, array: LinearArray, settings: CsiSettings, *, accuracy: Accuracy = EXACT) -> None:
        self._array, self._settings, self._panel = array, settings, Panel(array)
        _compile_kernels()
        panel, sines = self._panel, dft_sines(settings.codebook_size)
        self._layout, self._silence, self._jumps = LayoutWatch(), SilenceWatch(), JumpWatch(panel.pitch)
        self._resolver = None if panel.is_plain else PanelResolver(panel)
        self._calibration = CsiCalibration(array, panel, accuracy.phase)
        # The paper's beams are those of a line: of each row, or else of an even one as wide as the array.
        if panel.rows is None or panel.is_even:
            places = max(round(np.ptp(panel.positions[:, 0]) / panel.pitch) + 1, 2)
            self.codebook = steering(
                sines, places if panel.rows is None else panel.rows.shape[1], panel.pitch
            )
        else:
            self.codebook = responses(from_sines(sines), array.element_positions[panel.rows[0]] * [0, 1, 0])

    def step(self, csi: Csi) -> CsiFeatures:
        raw, used = self._checked(csi)
        self._layout.check(csi.stamp_ns, raw, csi.subcarriers, used)
        response, subcarriers, snr = self._corrected(raw[used]), csi.subcarriers[used], self._settings.snr
        # The paper's features keep the gains and the subcarriers with which its models were trained.
        rows, levels = self._silence.sounding(response, csi.subcarriers, used), self._calibration.levels()
        even, sounded = response[rows] if levels is None else response[rows] * levels, subcarriers[rows]
        unjumped, paths, is_ambiguous = self._resolve(csi, even, sounded)
        if unjumped is not even:
            response = response * np.exp(1j * np.angle((unjumped * even.conj()).sum(axis=0)))
        line = self._as_line(response, subcarriers, paths)
        energy = major_beams(line, self.codebook, snr, self._settings.major_beams).energy

        deviations = np.sqrt(paths.deviations**2 + self._calibration.sine_variance) + AMBIGUOUS * is_ambiguous
        table, reason = np.array([paths.sines, deviations, paths.delays, paths.powers]).T.copy(), NO_REASON
        peak = log(even.size) + len(self._panel.groups) - 1  # Each group's gain takes in more noise.
        if paths.powers[0] <= min(_NOISE_PEAK * peak / even.size, 0.5):
            table, reason = table[:0], Reason(ReasonCode.NOT_SEEN, "no path stands out of the noise")
        else:
            reason = JUMPING if is_ambiguous and self._jumps.is_evident else NO_REASON
            self._silence.add(csi.vehicle_id, float(paths.sines[0]), response, csi.subcarriers, used)
            if self._calibration.add(csi.vehicle_id, even, unjumped, sounded, paths):
                self._jumps = JumpWatch(self._panel.pitch)  # What it saw were the errors that are now undone.
        return CsiFeatures(
            stamp_ns=csi.stamp_ns,
            frame=csi.frame,
            **degraded_by(reason),
            vehicle_id=csi.vehicle_id,
            beam_energy=energy,
            covariance=response.T.dot(response.conj()).ravel() / response.size,
            paths=table,
        )

    def _resolve(self, csi: Csi, response: Array, subcarriers: Array) -> tuple[Array, ResolvedPaths, bool]:
        """The response with any jump undone, its paths, and whether they have aliases."""
        if self._resolver:
            return response, self._resolver.resolve(response, subcarriers), False
        paths = resolve_paths(response, subcarriers, self._panel.pitch)
        return self._jumps.step(csi.vehicle_id, csi.stamp_ns, response, subcarriers, paths)

    def findings(self) -> Findings:
        """The antennas' phases and gains and the CSI's sign, as far as `step` has learned them."""
        return self._calibration.findings()

    def estimates(self) -> dict[str, str]:
        """The same as text, for diagnostics."""
        return self._calibration.estimates()

    def learned(self) -> dict[str, Any]:
        """The same as plain JSON values, for `resume`."""
        return self._calibration.learned()

    def resume(self, learned: Mapping[str, Any]) -> None:
        """Go on from what `learned` gave for this array, or raise SomError if that is damaged."""
        self._calibration.resume(learned)

    def response(self, csi: Csi) -> Array:
        """`by_antenna` as `codebook` takes it. Any other array than a line gives more or other snapshots."""
        return self._as_line(self.by_antenna(csi), csi.subcarriers)

    def by_antenna(self, csi: Csi) -> Array:
        """The checked and corrected (subcarriers, antennas) response.

        Null subcarriers are zero, whatever they held, and the others have a mean power of 1.
        """
        raw, used = self._checked(csi)
        response = np.zeros_like(raw)
        response[used] = self._corrected(raw[used])
        return response

    def _as_line(self, response: Array, subcarriers: Array, paths: ResolvedPaths | None = None) -> Array:
        """(snapshots, the codebook's antennas): the rows' own, or what a line would hear of the paths."""
        if self._resolver is None:
            return response
        if self._panel.rows is not None:
            return response[:, self._panel.rows].reshape(-1, self.codebook.shape[1])
        sines, delays, powers, *_ = paths or self._resolver.resolve(response, subcarriers)
        antennas = self.codebook.shape[1]
        by_delay = np.sqrt(powers * antennas) * np.exp(-2j * np.pi * np.outer(subcarriers, delays))
        return np.asarray(by_delay @ steering(sines, antennas, self._panel.pitch))

    def _checked(self, csi: Csi) -> tuple[Array, Array]:
        """The response as it came, and its rows that hold the channel, by frequency."""
        array, count = self._array, len(csi.subcarriers)
        check_count(csi.response.size, MAX_CSI_VALUES, "CSI values")
        if not csi.vehicle_id:
            raise SomError("the CSI has no vehicle_id")
        if csi.antennas != array.antennas:
            raise SomError(f"the CSI has {csi.antennas} antennas, the site's array {array.antennas}")
        if not count or csi.response.size != count * csi.antennas:
            raise SomError(
                f"the CSI has {csi.response.size} values for {count} subcarriers and {csi.antennas} antennas"
            )
        if not abs(csi.carrier / array.carrier - 1) < _CARRIER_TOLERANCE:
            raise SomError(f"the CSI is at {csi.carrier:g} Hz, the site's array at {array.carrier:g} Hz")
        is_near = np.abs(csi.subcarriers).max() < _WIDEST_OFFSET * array.carrier
        if not is_near or not (grid := delay_grid(csi.subcarriers, csi.antennas)).is_distinct:
            raise SomError("the CSI's subcarriers must be distinct offsets from the carrier, in Hz")
        if not np.isfinite(csi.response).all():
            raise SomError("the CSI holds NaN or infinity")
        response = csi.response.reshape(count, csi.antennas).astype(complex)
        used = occupied(response, grid)
        if _live_antennas(response, used) < 2:
            raise SomError("the CSI is all zeros, or all but one antenna's is")
        return response, used

    def _corrected(self, response: Array) -> Array:
        response = self._calibration.corrected(response)
        return np.asarray(response * (response.size / _energy(response)) ** 0.5)
