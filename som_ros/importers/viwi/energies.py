"""The _sub6.mat files of MMFF-Net's samples. They hold each beam's energy (eq. 3), and no channel."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.constants import speed_of_light

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.progress import progress
from som_ros.importers.summary import Summary
from som_ros.importers.viwi import station
from som_ros.importers.viwi.files import Place
from som_ros.importers.viwi.generated import hdf5, stored
from som_ros.importers.viwi.radio import SUBCARRIERS, Paths, Radio
from som_ros.importers.viwi.station import wrapped

_BEAMS = 64
_MOST_VALUES = 2**16
_ANTENNA_HEIGHT = 1.6
_DEVIATION = 0.012  # Of a cosine that is known to one beam in 64.
_MAJOR = 2
# Paths this far apart are orthogonal over the subcarriers, so that each keeps its own energy.
_STAGGER = 2 / (len(SUBCARRIERS) * SUBCARRIERS[1])

_SHARES = np.arange(_BEAMS) / _BEAMS
# The authors do not say where each beam points.
_CODEBOOKS = {
    f"{name}, {way}": sign * cosines
    for name, cosines in (
        ("a DFT codebook from broadside", wrapped(2 * _SHARES, 2)),
        ("a DFT codebook from the array's end", 2 * _SHARES - 1),
        ("evenly spaced angles", -np.cos(np.pi * _SHARES)),
    )
    for way, sign in (("towards +x", 1), ("towards -x", -1))
}


class EnergyRadio(Radio):
    is_sub6 = True

    def __init__(self, files: Mapping[Place, Path], summary: Summary) -> None:
        places = sorted(files)
        self.places = np.array([(*place, _ANTENNA_HEIGHT) for place in places])
        self._energies = np.array([_read(files[place]) for place in progress(places, "reading energies")])
        self._cosines = np.zeros(0)
        summary.found(f"{len(places)} vectors of beam energies")
        summary.assumed(f"the car's antenna {_ANTENNA_HEIGHT} m above the road")
        summary.assumed(f"CSI of one plane wave for each of the {_MAJOR} highest peaks of the beam energies")

    def locate(self, given: Array | None, summary: Summary) -> Array:
        heard = np.flatnonzero(np.ptp(self._energies, axis=1))
        if not len(heard):
            raise SomError("no _sub6.mat file has a strongest beam")
        heard = heard[station.evenly(len(heard), 200)]
        places, peaks = self.places[heard], self._energies[heard].argmax(axis=1)

        def fit(cosines: Array) -> station.Fit:
            if given is None:
                return station.from_cosines(places, cosines, _DEVIATION)
            errors = station.cosine_errors(given, places, cosines) / _DEVIATION
            return station.Fit(given, np.log1p(errors**2).sum())

        fits = {name: fit(cosines[peaks]) for name, cosines in _CODEBOOKS.items()}
        name = min(fits, key=lambda name: fits[name].cost)
        position, self._cosines = fits[name].position, _CODEBOOKS[name]
        errors = station.cosine_errors(position, places, self._cosines[peaks])
        agree = np.abs(errors) < 3 * _DEVIATION
        if given is None:
            station.check(position, places, agree, "check that the strongest beam follows the car")
        residual = station.rms(errors[agree] if agree.any() else errors)
        summary.found(station.described(position, agree, f"{residual:.4f} in the sine, with {name}"))
        return position

    def paths(self, user: int, station: Array) -> Paths:
        energy = self._energies[user]
        peaks = np.flatnonzero((energy > np.roll(energy, 1)) & (energy >= np.roll(energy, -1)))
        peaks = peaks[np.argsort(-energy[peaks])][:_MAJOR]
        direct = np.linalg.norm(self.places[user] - station) / speed_of_light
        return Paths(self._cosines[peaks], direct + _STAGGER * np.arange(len(peaks)), np.sqrt(energy[peaks]))


def _read(file: Path) -> Array:
    with hdf5(file, "beam energies") as root:
        energy = np.ravel(
            stored(root[[name for name in root if not name.startswith("#")][:1].pop()], _MOST_VALUES)
        )
    if (
        energy.dtype.kind not in "fiu"
        or energy.size != _BEAMS
        or not (np.isfinite(energy) & (energy >= 0)).all()
    ):
        raise SomError(
            f"{file} should hold {_BEAMS} real energies, none negative, and has {energy.size} values"
        )
    return energy.astype(float)
