"""The generator's wireless_dataset.mat. It holds channels, which are taken apart into paths again."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.constants import speed_of_light

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.limits import MAX_VIWI_ENTRIES, MAX_VIWI_USERS
from som_ros.importers.summary import Summary
from som_ros.importers.viwi import station
from som_ros.importers.viwi.files import FARTHEST
from som_ros.importers.viwi.radio import Paths, Radio
from som_ros.importers.viwi.station import rms, wrapped
from som_ros.radio.arrays import steering
from som_ros.radio.paths import resolve_paths

_VARIABLE = "wireless_dataset"
_USUAL_STEP = 0.5e9 / 64  # Hz between subcarriers
_FITTED_USERS = 100
_MOST_STATIONS = 1000
_LONGEST_SIDE = 1024  # Antennas, or subcarriers. ViWi's defaults are 128 and 32.
_WIDEST_VALUE = 16  # bytes, of a complex number


@contextmanager
def hdf5(file: Path, expected: str) -> Iterator[Any]:
    try:
        with h5py.File(file, "r") as root:
            yield root
    except (OSError, RuntimeError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise SomError(f"{file} is not a whole MATLAB v7.3 file with {expected}: {error}") from None


def stored(dataset: Any, most: int) -> Any:
    """A dataset's values. It may declare any shape, and any size for the chunks that are unpacked whole."""
    if (size := max(math.prod(dataset.shape), math.prod(dataset.chunks or (0,)))) > most:
        raise ValueError(f"an array declares {size} values, and the limit is {most}")
    is_plain = not dataset.dtype.hasobject or h5py.check_ref_dtype(dataset.dtype)
    if dataset.dtype.itemsize > _WIDEST_VALUE or not is_plain or dataset.external or dataset.is_virtual:
        raise ValueError("an array is not one of numbers or cells within the file")
    if size and not dataset.id.get_storage_size():
        raise ValueError(f"an array declares {size} values, but holds none")
    return dataset[()]


def count_stations(file: Path) -> int:
    with hdf5(file, _VARIABLE) as root:
        return int(stored(root[_VARIABLE], _MOST_STATIONS).size)


class GeneratedRadio(Radio):
    def __init__(self, file: Path, cell: int, summary: Summary) -> None:
        self._file = file
        self._step: float | None = None
        self._resolved: dict[int, Paths] = {}
        self._shape = (1, 1)
        with hdf5(file, _VARIABLE) as root:
            cells = np.ravel(stored(root[_VARIABLE], _MOST_STATIONS))
            self._users = np.ravel(stored(root[cells[cell]]["user"], MAX_VIWI_USERS))
            self.places = np.array([np.ravel(stored(root[user]["loc"], 3)) for user in self._users], float)
            self.places = self.places.reshape(len(self._users), 3)
            for name in sorted(root.keys() - {_VARIABLE, "#refs#"}):
                summary.skipped(f"variables of {file.name} that nothing takes", name)
        if not (np.abs(self.places) <= FARTHEST).all():
            raise SomError(f"{file} has a loc that is not a number within {FARTHEST:g} m")
        summary.found(f"the channels of {len(self.places)} users in {file.name}")
        summary.assumed("that the generator's array lies along x at half a wavelength's spacing")

    def locate(self, given: Array | None, summary: Summary) -> Array:
        users = np.lexsort(self.places.T[1::-1])[station.evenly(len(self.places), _FITTED_USERS)]
        heard = [user for user in users if len(self._waves(user).gains)]
        if not heard:
            raise SomError(f"the channels in {self._file} are all zero")
        places = self.places[heard]
        cosines, turns = np.array([[column[0] for column in self._waves(user)[:2]] for user in heard]).T
        turn_deviation, deviation = np.maximum(0.1 / np.array(self._shape), 0.002)
        position = station.from_cosines(places, cosines, deviation).position if given is None else given
        agree = np.abs(station.cosine_errors(position, places, cosines)) < 3 * deviation
        if given is None:
            station.check(position, places, agree, "generate the data with antennas along x only")
        shown = agree if agree.any() else ~agree
        places, cosines, turns = places[shown], cosines[shown], turns[shown]

        def turn_errors(position: Array, step: Array | float) -> Array:
            return wrapped(step * np.linalg.norm(places - position, axis=1) / speed_of_light - turns, 1)

        def errors(values: Array) -> Array:
            return np.append(
                station.cosine_errors(values[:3], places, cosines) / deviation,
                turn_errors(values[:3], values[3] * 1e6) / turn_deviation,
            )

        # The file states no bandwidth. It is the one at which the phase slopes are the users' distances.
        steps = np.arange(0, 250e6, 25e3)
        step = steps[np.cos(2 * np.pi * turn_errors(position, steps[:, None])).sum(axis=1).argmax()]
        delays = ""
        if step and np.median(np.abs(turn_errors(position, step))) < 5 * turn_deviation:
            if given is None:
                values = station.refine(np.append(position, step / 1e6), errors).position
                position, step = values[:3], values[3] * 1e6
            self._step = float(step)
            late = rms(turn_errors(position, step)) / step
            delays = f" and {late * 1e9:.2f} ns, with subcarriers {step / 1e6:.3g} MHz apart"
        else:
            summary.assumed(f"subcarriers {_USUAL_STEP / 1e6:.3g} MHz apart, as the delays do not show it")
        residual = rms(station.cosine_errors(position, places, cosines))
        summary.found(station.described(position, agree, f"{residual:.4f} in the sine{delays}"))
        return position

    def paths(self, user: int, station: Array) -> Paths:
        waves, step = self._waves(user), self._step or _USUAL_STEP
        direct = np.linalg.norm(self.places[user] - station) / speed_of_light
        # Delays are known only up to whole turns, and none is much shorter than the direct one.
        late = (waves.delays - (direct * step if self._step else waves.delays[:1]) + 0.05) % 1 - 0.05
        return waves._replace(delays=direct + late / step)

    def _waves(self, user: int) -> Paths:
        if user not in self._resolved:
            with hdf5(self._file, _VARIABLE) as root:
                dataset = root[self._users[user]]["channel"]
                values: Any = (
                    np.zeros((0, 0)) if "MATLAB_empty" in dataset.attrs else stored(dataset, MAX_VIWI_ENTRIES)
                )
                channel = np.atleast_2d(
                    values["real"] + 1j * values["imag"] if values.dtype.names else values
                )
            if channel.any():
                if channel.ndim != 2 or channel.shape[1] < 2 or not np.isfinite(channel).all():
                    raise SomError(
                        f"{self._file}: user {user + 1} has no finite channel of 2 or more antennas"
                    )
                if max(channel.shape) > _LONGEST_SIDE:
                    raise SomError(f"{self._file} has over {_LONGEST_SIDE} antennas or subcarriers")
                self._shape = channel.shape
            self._resolved[user] = _plane_waves(channel.astype(complex))
        return self._resolved[user]


def _plane_waves(channel: Array) -> Paths:
    """The paths in a (subcarriers, antennas) channel, strongest first, with delays in turns a subcarrier."""
    if not channel.any():
        return Paths(np.zeros(0), np.zeros(0), np.zeros(0, complex))
    count, antennas = channel.shape
    found = resolve_paths(channel, np.arange(count, dtype=float), 0.5)
    # A weak path right beside a stronger one is an artefact, which V-A's gains must not raise.
    near = np.abs(wrapped(found.sines[:, None] - found.sines, 2)) * antennas < 1
    near &= np.abs(wrapped(found.delays[:, None] - found.delays, 1)) * count < 0.5
    kept = ~np.tril(near, -1).any(axis=1)
    by_antenna = steering(found.sines[kept], antennas)
    profile = np.abs(np.fft.ifft(channel @ by_antenna[0].conj(), 256 * count))
    turns = found.delays[kept] + (np.argmax(profile) / len(profile) if count > 1 else 0)
    waves = np.exp(-2j * np.pi * np.outer(np.arange(count), turns))[:, None] * by_antenna.T
    gains = np.linalg.lstsq(waves.reshape(channel.size, -1), channel.ravel(), rcond=None)[0]
    return Paths(found.sines[kept], turns, gains)
