"""The angular content of a sub-6 GHz channel estimate (MMFF-Net III-A1)."""

from __future__ import annotations

import itertools
from collections import deque
from typing import NamedTuple

import numpy as np
from pydantic import Field
from scipy import fft

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_CSI_VALUES, check_count
from som_ros.core.messages import Csi, CsiFeatures, Status
from som_ros.core.settings import Settings
from som_ros.core.site import LinearArray
from som_ros.radio.arrays import dft_sines, steering
from som_ros.radio.paths import resolve_paths

_TRANSPOSED = 0.03
_LAYOUT_CHECKS = 16
_NOISE_PEAK = 3.0  # A path must stand this far above the highest peak that noise would give.


class CsiSettings(Settings):
    codebook_size: int = Field(default=64, ge=2, le=1024, description="B, the beams of eq. 2")
    major_beams: int = Field(default=2, ge=1, le=64, description="G, the beams that eq. 3 keeps")
    snr: float = Field(default=10.0, gt=0, description="rho of eq. 2, for CSI of mean power 1")


class MajorBeams(NamedTuple):
    indices: list[int]
    shares: list[float]  # of the channel's energy, in the first 1, 2, ... of them (Fig. 3)


def beam_energy(response: Array, codebook: Array, snr: float) -> Array:
    """Eq. 2, for a (subcarriers, antennas) response and a (beams, antennas) codebook."""
    return np.asarray(
        np.log2(1 + snr * np.abs(response @ codebook.conj().T) ** 2).sum(axis=0) / len(response)
    )


def major_beams(response: Array, codebook: Array, snr: float, count: int) -> MajorBeams:
    """Algorithm 1: orthogonal matching pursuit over the codebook."""
    found, residual, basis = MajorBeams([], []), response, codebook[:0]
    for _ in range(min(count, len(codebook))):
        energy = beam_energy(residual, codebook, snr)
        energy[found.indices] = -1
        found.indices.append(int(energy.argmax()))
        beam = codebook[found.indices[-1]]
        beam = beam - basis.conj() @ beam @ basis
        if (new := _energy(beam)) > 1e-16:  # Or else the earlier beams span it.
            basis = np.concatenate([basis, beam[None] / np.sqrt(new)])
            residual = response - response @ basis.conj().T @ basis
        found.shares.append(1 - _energy(residual) / _energy(response))
    return found


def _energy(values: Array) -> float:
    return float(np.vdot(values, values).real)


def _sharpest(response: Array) -> float:
    """The share of the power in the one plane wave that fits best, for a mean power of 1."""
    rows, columns = (fft.next_fast_len(4 * size) for size in response.shape)
    spectrum = fft.fft(fft.fft(response.astype(np.complex64), rows, axis=0), columns)
    return float(np.abs(spectrum).max() / response.size) ** 2


class CsiFrontend:
    def __init__(self, array: LinearArray, settings: CsiSettings) -> None:
        self._array, self._settings = array, settings
        self._transposed: deque[float] = deque(maxlen=_LAYOUT_CHECKS)
        self._messages = itertools.count()
        self.codebook = steering(dft_sines(settings.codebook_size), array.antennas, array.spacing)

    def step(self, csi: Csi) -> CsiFeatures:
        response, snr = self.response(csi), self._settings.snr
        self._check_layout(response)
        major = major_beams(response, self.codebook, snr, self._settings.major_beams).indices
        energy = np.zeros(len(self.codebook))
        energy[major] = beam_energy(response, self.codebook[major], snr)  # Eq. 3.
        paths = resolve_paths(response, csi.subcarriers, self._array.spacing)
        heard = paths.powers[0] > min(_NOISE_PEAK * np.log(response.size) / response.size, 0.5)
        table = np.column_stack([paths.sines, paths.deviations, paths.delays, paths.powers])
        return CsiFeatures(
            stamp_ns=csi.stamp_ns,
            frame=csi.frame,
            status=Status.OK if heard else Status.DEGRADED,
            reason="" if heard else "no path stands out of the noise",
            vehicle_id=csi.vehicle_id,
            beam_energy=energy,
            covariance=(response.T @ response.conj()).ravel() / response.size,
            paths=table if heard else table[:0],
        )

    def _check_layout(self, response: Array) -> None:
        """Plane waves look plainest in the layout that they were written in. One message can mislead."""
        is_proven = len(self._transposed) == _LAYOUT_CHECKS and sum(self._transposed) < 0
        if is_proven and self._transposed[-1] < 0 and next(self._messages) % 5:
            return
        self._transposed.append(_sharpest(response.reshape(response.shape[::-1])) - _sharpest(response))
        if sum(self._transposed) > _TRANSPOSED * len(self._transposed):
            raise SomError("the CSI is transposed: the antenna index must run fastest")

    def response(self, csi: Csi) -> Array:
        """The checked and corrected (subcarriers, antennas) response, scaled to a mean power of 1."""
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
        if not abs(csi.carrier / array.carrier - 1) < 0.02:
            raise SomError(f"the CSI is at {csi.carrier:g} Hz, the site's array at {array.carrier:g} Hz")
        if (
            not (np.abs(csi.subcarriers) < 0.2 * array.carrier).all()
            or len(set(csi.subcarriers.tolist())) < count
        ):
            raise SomError("the CSI's subcarriers must be distinct offsets from the carrier, in Hz")
        if not np.isfinite(csi.response).all():
            raise SomError("the CSI holds NaN or infinity")
        response = csi.response.reshape(count, csi.antennas).astype(complex)
        if np.count_nonzero(response.any(axis=0)) < 2:
            raise SomError("the CSI is all zeros, or all but one antenna's is")
        if array.phase_offsets:
            response *= np.exp(-1j * np.array(array.phase_offsets))
        response = response.conj() if array.conjugated else response
        response = response[:, ::-1] if array.reversed else response
        return np.asarray(response / np.sqrt(_energy(response) / response.size))
