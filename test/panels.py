"""Arrays of other shapes than an even line, and the CSI that they hear."""

import numpy as np
from radios import message, noise

from som_ros.core.site import LinearArray
from som_ros.frontends.csi import CsiFrontend, CsiSettings

SUBCARRIERS = (np.arange(32) - 16) * 3.125e6
CROSSED = [np.pi / 4, -np.pi / 4]


def _grid(columns, rows=1, spacing=0.5):
    return [(0, spacing * column, spacing * row) for row in range(rows) for column in range(columns)]


def _crossed(places, slants=CROSSED):
    return {"elements": [place for place in places for _ in slants], "slants": slants * len(places)}


_ROUND = np.arange(8) * np.pi / 4
ARRAYS = {
    "line of 4": {"antennas": 4},
    "line of 8": {"antennas": 8},
    "4 places, both slants": _crossed(_grid(4)),
    "4 by 2, both slants": _crossed(_grid(4, 2)),
    "4 by 2, slant by slant": {"elements": _grid(4, 2) * 2, "slants": np.repeat(CROSSED, 8).tolist()},
    "2 places, both slants": _crossed(_grid(2)),
    "8 places, vertical and level": _crossed(_grid(8), [0, np.pi / 2]),
    "8 by 4": {"antennas": 32, "rows": 4},
    "uneven line of 6": {"elements": [(0, y, 0) for y in (0, 0.5, 1.2, 2.1, 2.6, 3.7)]},
    "sparse line of 4": {"elements": [(0, y, 0) for y in (0, 0.5, 2, 3)]},
    "staggered rows": {"elements": [(0, n / 2, n % 2 / 2) for n in range(8)]},
    "upright ring of 8": {"elements": (0.65 * np.c_[0 * _ROUND, np.cos(_ROUND), np.sin(_ROUND)]).tolist()},
    "level ring of 8": {"elements": (0.65 * np.c_[np.sin(_ROUND), np.cos(_ROUND), 0 * _ROUND]).tolist()},
    "curved, 12": {"elements": [(-0.3 * (y - 1.25) ** 2, y, z) for _, y, z in _grid(6, 2)]},
}


def array_of(name, **changes):
    return LinearArray(position=(0, 0, 0), rpy=(0, 0, 0), carrier=3.5e9, **ARRAYS[name] | changes)


def direction(sine, rise):
    return np.array([np.sqrt(1 - sine**2 - rise**2), sine, rise])


def heard(rng, array, paths, snr=20.0, subcarriers=SUBCARRIERS):
    """A noisy response to (direction, delay, gain) paths. Each is elliptical, but mostly vertical."""
    slants, response = np.array(array.slants or [0.0] * array.antennas), 0
    for towards, delay, gain in paths:
        by_slant = np.cos(slants) + 0.4 * noise(rng, ()) * np.sin(slants)
        front = by_slant * np.exp(2j * np.pi * (array.element_positions @ towards + rng.random()))
        response += gain * np.outer(np.exp(-2j * np.pi * subcarriers * delay), front)
    return response + noise(rng, response.shape) * 10 ** (-snr / 20)


def street(rng, echoes=3):
    """A direct path from below broadside, then echoes 6 to 15 dB down and 10 to 150 ns late."""
    offset = rng.uniform(0, 100e-9)
    paths = [(direction(rng.uniform(-0.8, 0.8), rng.uniform(-0.5, 0.1)), offset, 1.0)]
    for _ in range(echoes):
        towards = direction(rng.uniform(-0.85, 0.85), rng.uniform(-0.4, 0.4))
        paths.append((towards, offset + rng.uniform(10e-9, 150e-9), 10 ** (rng.uniform(-15, -6) / 20)))
    return paths


def features_of(array, response, subcarriers=SUBCARRIERS):
    return CsiFrontend(array, CsiSettings()).step(message(response, subcarriers))
