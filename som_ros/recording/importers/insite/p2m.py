"""Wireless InSite's paths files, with or without phases."""

from __future__ import annotations

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array
from som_ros.core.messages import Interaction

# A path through a wall or foliage has no point that a LiDAR could find, so it is filed with the diffuse.
PASSAGES = ("T", "F", "X")
INTERACTIONS = {
    "R": Interaction.SPECULAR,
    "D": Interaction.DIFFRACTION,
    "d": Interaction.DIFFRACTION,
    **dict.fromkeys(("DS", *PASSAGES), Interaction.DIFFUSE),
}


class Ray(NamedTuple):
    """One path. Its printed angles are left out: the points give them, with no convention to mistake."""

    power_dbm: float
    phase: float | None  # rad
    delay: float
    chain: tuple[str, ...]  # A key of INTERACTIONS for each point between the ends.
    points: Array  # (len(chain) + 2, 3), from the transmitter to the receiver


class _Lines:
    def __init__(self, path: Path) -> None:
        # Only comments can hold anything but ASCII.
        lines = enumerate(path.read_text(encoding="utf-8-sig", errors="replace").split("\n"), 1)
        self.left = [(n, words) for n, line in lines if (words := line.partition("#")[0].split())][::-1]
        self._path, self._number = path, 0

    def words(self, what: str) -> list[str]:
        if not self.left:
            raise SomError(f"{self._path} ends before {what}; was it cut short?")
        self._number, words = self.left.pop()
        return words

    def numbers(self, what: str, *counts: int) -> list[float]:
        words = self.words(what)
        try:
            values = [float(word) for word in words]
        except ValueError:
            values = []
        if len(values) not in counts or not all(map(math.isfinite, values)):
            raise self.error(f"expected {what}, not {' '.join(words)[:60]!r}")
        return values

    def error(self, text: str) -> SomError:
        return SomError(f"{self._path}, line {self._number}: {text}")


def read_paths(path: Path) -> dict[int, list[Ray]]:
    """Each receiver's paths, by its number."""
    lines, receivers = _Lines(path), {}
    for _ in range(int(lines.numbers("the number of receivers", 1)[0])):
        receiver, count = map(int, lines.numbers("a receiver and its number of paths", 2))
        if receiver in receivers:
            raise lines.error(f"receiver {receiver} is listed twice")
        if count or (lines.left and len(lines.left[-1][1]) == 3):
            lines.numbers("a receiver's power, mean delay and delay spread", 3)
        receivers[receiver] = [_ray(lines) for _ in range(count)]
    if lines.left:
        lines.words("")
        raise lines.error(f"there is more after the last of {len(receivers)} receivers")
    # A file that ends within its last number is still well formed, but that path then ends elsewhere.
    for receiver, rays in receivers.items():
        if rays and np.ptp([ray.points[[0, -1]] for ray in rays], axis=0).max() > 0.02:
            raise SomError(f"{path}: the paths to receiver {receiver} have different ends; was it cut short?")
    return receivers


def _ray(lines: _Lines) -> Ray:
    _, count, power_dbm, *phase, delay, _, _, _, _ = lines.numbers("the 8 or 9 numbers of a path", 8, 9)
    if not 0 <= delay < 1e-3:
        raise lines.error(f"{delay:g} is not a delay in seconds")
    chain = "".join(lines.words("a path's interactions")).split("-")
    if len(chain) != count + 2 or (chain[0], chain[-1]) != ("Tx", "Rx"):
        raise lines.error(f"expected Tx, {count:g} interactions and Rx, not {'-'.join(chain)[:60]!r}")
    if unknown := set(chain[1:-1]) - set(INTERACTIONS):
        raise lines.error(f"interaction {min(unknown)!r} is none of {', '.join(INTERACTIONS)}")
    points = np.array([lines.numbers("a point's x, y and z", 3) for _ in chain])
    return Ray(power_dbm, math.radians(phase[0]) if phase else None, delay, tuple(chain[1:-1]), points)
