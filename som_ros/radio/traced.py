"""A pole's millimetre-wave radio on ray-traced paths: the power of each beam, and its measurement."""

from __future__ import annotations

import numpy as np
from scipy.linalg import blas

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.messages import BeamReport, PathTruth
from som_ros.core.site_arrays import NOMINAL_RADIO, BeamArray
from som_ros.radio.codebook import Codebook
from som_ros.radio.metrics import decibels

THERMAL_NOISE = -174.0  # dBm/Hz, at 290 K
REFERENCE_SYMBOLS = (
    127  # Averaged in one measurement: as many as 5G NR's secondary synchronisation signal has.
)
MEASUREMENT_ERROR = 1.0  # dB of deviation, new for each beam, that is left however strong the signal is
_NO_GAP = np.float32(1e-20)  # rad, in place of 0, so that its sine over it is 1
SERVED_RANGE, SERVED_CONE = 100.0, np.radians(60)  # m, and rad about broadside: where beams are scored


def is_served(array: Pose, points: Array) -> Array:
    """Whether each of (..., 3) points is within an array's range and cone."""
    local = array.to_local(points)
    ranges = np.linalg.norm(local, axis=-1)
    return np.asarray((ranges <= SERVED_RANGE) & (local[..., 0] >= ranges * np.cos(SERVED_CONE)))


def _stated(array: BeamArray, key: str) -> float:
    value = getattr(array, key)
    return NOMINAL_RADIO[key] if value is None else float(value)


def relative_noise(array: BeamArray) -> float:
    """The receiver's noise over the whole band, over the power sent."""
    level = THERMAL_NOISE + _stated(array, "noise_figure") - _stated(array, "transmit_power")
    return float(_stated(array, "bandwidth") * 10 ** (level / 10))


class TracedRadio:
    """Its elements are isotropic in front of the panel and deaf behind it. The far antenna is isotropic."""

    def __init__(self, array: BeamArray) -> None:
        self.codebook, self.pose, self._antennas = Codebook.of(array), array.pose, array.antennas
        self._bandwidth, self._noise = _stated(array, "bandwidth"), relative_noise(array)

    def gains(self, truth: PathTruth) -> Array:
        """(beams,) power received over power sent, array gain included, in the order of `codebook.ids`.

        It is the exact mean over the band, in which two paths interfere by the sinc of their delays' gap.
        """
        directions = truth.departure_directions @ self.pose.matrix
        if not len(directions) == len(truth.delays) == len(truth.gains) or not all(
            np.isfinite(values).all() for values in (directions, truth.delays, truth.gains)
        ):
            raise SomError(f"a path from {truth.tx_id} to {truth.rx_id} lacks its gain, delay or direction")
        if not (front := directions[:, 0] > 0).any():
            return np.zeros(len(self.codebook.ids))
        # A link has hundreds of paths. Single precision is several times as fast, and holds to 0.002 dB.
        fields, delays = self.codebook.single_amplitudes(directions[front]), truth.delays[front]
        fields *= truth.gains[front, None].astype(np.complex64)
        lags = (np.pi * self._bandwidth * (delays - delays.min())).astype(np.float32)
        gaps = lags[:, None] - lags + _NO_GAP
        coherence = np.sin(gaps) / gaps
        np.fill_diagonal(coherence, 0.5)  # It is symmetric, so twice its triangle does for the whole.
        parts = fields.view(np.float32)  # Each beam's real part, then its imaginary.
        mixed = blas.strmm(2.0, coherence.T, parts.T, side=1).T
        powers = np.einsum("pb,pb->b", parts, mixed).reshape(-1, 2).sum(axis=1, dtype=float)
        return np.asarray(self._antennas * np.maximum(powers, 0))

    def snr(self, gains: Array) -> Array:
        """Linear, over the whole band."""
        return np.asarray(gains / self._noise)

    def measure(self, gains: Array, rng: np.random.Generator) -> Array:
        """Some gains as the receiver measures them, in dB. A beam that carries nothing reads as noise."""
        real, imaginary = rng.normal(0, np.sqrt(self._noise / REFERENCE_SYMBOLS / 2), (2, len(gains)))
        received = (np.sqrt(gains) + real) ** 2 + imaginary**2
        return np.asarray(decibels(received) + rng.normal(0, MEASUREMENT_ERROR, len(gains)))

    def report(self, truth: PathTruth, beam_ids: Array, rng: np.random.Generator) -> BeamReport:
        """The measured gains of some beams, in dB, at the truth's time and for its receiver."""
        gains = self.gains(truth)[self.codebook.columns(beam_ids)]
        return BeamReport(
            stamp_ns=truth.stamp_ns,
            frame=truth.frame,
            vehicle_id=truth.rx_id,
            beams=beam_ids,
            powers_db=self.measure(gains, rng),
            absolute=True,
        )
