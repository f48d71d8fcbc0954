"""What a project says that an end of a link adds to a path's power.

The transmitter's power, cable losses, VSWR and both antennas' gains are taken off each path. The lines of
sight must then be those of free space, less what the air absorbs.

What is taken off depends on the antenna:
- Isotropic, half-wave dipole, short dipole, omnidirectional of 90 and 180 degrees' width: its pattern at each
  path's own angle, with the set's rotation, down to 20 dB under the peak.
- One of those, if the lines of sight are over 0.5 dB from what the project states: the same pattern, at the
  level that they show. The summary gives the difference.
- Any other: one gain for all directions, fitted to the lines of sight. It is an estimate for paths that leave
  or arrive elsewhere, and the summary says so.

A project is refused if over 5% of its lines of sight stay more than 1.5 dB from free space, as with a horn;
if it has none to show an unknown antenna's gain; or if the two ends are polarised differently.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from som_ros.core.geometry import Array
from som_ros.importers.insite.keywords import Block
from som_ros.radio.metrics import decibels

_DEEPEST_NULL = 0.01  # of the peak. Nearer to a dipole's axis, the printed angles do not fix the gain.
_Shape = Callable[[Array], Array]  # Of the cosine of the angle from the axis: the share of the peak's power.


def _short_dipole(cosines: Array) -> Array:
    return np.asarray(1 - cosines**2)


def _half_wave_dipole(cosines: Array) -> Array:
    return np.asarray(np.cos(np.pi / 2 * cosines) ** 2 / np.maximum(1 - cosines**2, 1e-12))


def _pattern(antenna: Block) -> tuple[_Shape, float] | None:
    """The shape and the peak gain in dBi, of a pattern that has a closed form."""
    kind = antenna.values.get("type", "").lower().replace("_", "")
    widths = antenna.number("eplane_hpbw", 90), antenna.number("eplane_fnbw", 180)
    if kind == "isotropic":
        return np.ones_like, 0.0
    if kind == "halfwavedipole":
        return _half_wave_dipole, 2.151
    if kind == "shortdipole" or (kind == "omnidirectional" and widths == (90, 180)):
        return _short_dipole, 1.761
    return None


class Antenna:
    """That of a set's `role`, which is `transmitter` or `receiver`."""

    def __init__(self, setup: Block, points: Block, role: str) -> None:
        end = points.need(role)
        self._setup, self._mount = setup, end.need("pattern")
        self._antenna = antenna = _numbered(setup, "antenna", self._mount.number("antenna"))
        self.name = antenna.name or antenna.values.get("type", "")
        self.polarisation = antenna.values.get("polarization", "vertical").lower()
        pattern = _pattern(antenna)
        self.is_known = pattern is not None
        self._shape, peak = pattern or (np.ones_like, 0.0)
        turns = [self._mount.number(f"rotation_{axis}", 0) for axis in "xyz"]
        self._axis = Rotation.from_euler("xyz", turns, degrees=True).apply([0, 0, 1])
        ratio = max(antenna.number("vswr", 1), 1)
        losses = antenna.number("cable_loss", 0) - float(decibels(4 * ratio / (ratio + 1) ** 2))
        sent = end.number("power") if role == "transmitter" else 0.0
        self.peak_db = sent + antenna.number("gain", peak) - losses

    @property
    def carrier(self) -> float:
        """In Hz. A set without a waveform of its own has its antenna's."""
        own = self._mount.number("waveform", -1)
        waveform = _numbered(self._setup, "waveform", own if own >= 0 else self._antenna.number("waveform"))
        if not 1e6 <= (carrier := waveform.number("carrierfrequency")) <= 1e12:
            raise waveform.error(f"has a carrier of {carrier:g} Hz, which is no radio frequency")
        return carrier

    def levels_db(self, directions: Array) -> Array:
        """(n,) for (n, 3) unit vectors from the antenna. A transmitter's include its power in dBm."""
        return np.asarray(self.peak_db + decibels(self._shape(directions @ self._axis).clip(_DEEPEST_NULL)))


def _numbered(setup: Block, kind: str, number: float) -> Block:
    for block in setup.each(kind):
        if block.number(kind) == number:
            return block
    raise setup.error(f"has no {kind} {number:g}, which a set of transmitters or receivers uses")
