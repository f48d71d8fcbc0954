"""The links from one transmitter to one set of receivers, checked against the project that they are from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.constants import speed_of_light

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, unit
from som_ros.importers.insite.antennas import Antenna
from som_ros.importers.insite.geometry import Geometry
from som_ros.importers.insite.listings import Listing
from som_ros.importers.insite.outputs import read_places, read_rays
from som_ros.importers.insite.p2m import UNKNOWN, Ray
from som_ros.importers.insite.sets import is_route, lay_out
from som_ros.importers.insite.study import Results, Study
from som_ros.importers.summary import Summary

T = TypeVar("T")
_CHECKED = 200  # Receivers. They do not depend on which are converted, so neither do the gains.
_SHORTEST = 0.1  # m between two antennas
_SLOWNESS = 5e-4  # InSite's air slows light by some 3.2e-4, and it prints six digits.
_PLACE_ERROR = 0.02  # m
_ANGLE_ERROR = 2e-4  # rad
_AS_STATED = 0.5  # dB between the direct paths and free space
_UNEVEN = 1.5  # dB that may be left of the antennas' patterns on all but a twentieth of the direct paths
_PASSAGE = 3.0  # dB under free space, from where a straight path has gone through something
_ON_SURFACE = 0.3  # m
_LEAST_AGREEMENT, _LEAST_EVIDENCE = 0.75, 20


def evenly(items: Sequence[T], count: int) -> list[T]:
    """`count` of them from the first to the last, or all if there are no more."""
    return [items[round(index)] for index in np.linspace(0, len(items) - 1, min(count, len(items)))]


class Link(NamedTuple):
    receiver: int
    end: Array
    rays: list[Ray]
    directions: Array  # (rays, 2, 3): unit vectors along each from its two ends, NaN where unknown
    added_db: Array  # (rays,): what the power and the antennas add to each


@dataclass
class Agreement:
    """How well the project, as it was read, explains InSite's paths."""

    levels_db: set[float] = field(default_factory=set)  # The stated powers with both peak gains.
    left_db: float = 0.0  # Between the direct paths and free space, once those are taken off.
    sights: int = 0
    same_sights: int = 0
    reflections: int = 0
    on_surfaces: int = 0

    def add(self, links: Sequence[Link], is_clear: Array, geometry: Geometry) -> None:
        in_sight = np.array([any(not ray.chain for ray in link.rays) for link in links], bool)
        self.sights += len(links)
        self.same_sights += int((is_clear == in_sight).sum())
        rays = [ray for link in links for ray in link.rays]
        points = np.concatenate([np.zeros((0, 3)), *(ray.points[1:-1] for ray in rays)])
        bounces = points[np.array([letter == "R" for ray in rays for letter in ray.chain], bool)]
        misses = np.linalg.norm(geometry.mesh.nearest(bounces) - bounces, axis=1)
        self.reflections += len(bounces)
        self.on_surfaces += int((misses < _ON_SURFACE).sum())

    def check(self, study: Study, summary: Summary) -> None:
        if self.levels_db:
            levels = " or ".join(f"{level:.1f}" for level in sorted(self.levels_db))
            summary.found(
                f"{levels} dBm of power and peak gains, "
                f"without which lines of sight are within {self.left_db:.2f} dB of free space"
            )
        for agreeing, total, what in (
            (self.same_sights, self.sights, "links checked are in sight, or not, as InSite has them"),
            (self.on_surfaces, self.reflections, f"reflections checked are within {_ON_SURFACE} m of a face"),
        ):
            if total >= _LEAST_EVIDENCE and agreeing < _LEAST_AGREEMENT * total:
                raise SomError(
                    f"{study.path}'s features do not fit its results: only {agreeing} of {total} {what}; "
                    "was the project changed after the run?"
                )
            if total:
                summary.found(f"that {agreeing} of {total} {what}")


class Traced:
    """Knows which receivers have paths when it is made, and their paths and places after `read`."""

    def __init__(self, results: Results, study: Study, summary: Summary) -> None:
        self.results, self._study, self._summary = results, study, summary
        self._antennas = (
            Antenna(study.setup, results.transmitters, "transmitter"),
            Antenna(study.setup, results.receivers, "receiver"),
        )
        self.carrier = self._antennas[0].carrier
        self._listing = Listing(results.listing)
        counts = dict(self._listing.counts)
        if results.receivers is results.transmitters:
            counts.pop(results.point, None)
        self.receivers = sorted(number for number, count in counts.items() if count)
        self.pathless = len(counts) - len(self.receivers)
        self.start = np.full(3, np.nan)  # The transmitter's place.
        self.places: dict[int, Array] = {}  # By receiver. A route has all that are known.

    def read(self, chosen: Sequence[int], geometry: Geometry, agreement: Agreement) -> list[Link]:
        checked = evenly(self.receivers, _CHECKED)
        rays = self._locate(sorted({*chosen, *checked}), geometry)
        links = {
            number: self._link(number, rays[number])
            for number in {*chosen, *checked}
            if np.linalg.norm(self.places[number] - self.start) > _SHORTEST
        }
        self._summary.skipped("receivers at their transmitter", count=len(set(chosen) - links.keys()))
        sample = [links[number] for number in checked if number in links]
        is_clear = geometry.is_clear(self.start, [link.end for link in sample])
        # A straight path that the geometry does not leave clear may have gone through a wall or foliage.
        error_db = self._level_error(list(compress(sample, is_clear)), agreement)
        links = {
            n: self._settled(link._replace(added_db=link.added_db + error_db)) for n, link in links.items()
        }
        agreement.add([links[link.receiver] for link in sample], is_clear, geometry)
        return [links[number] for number in chosen if number in links]

    def _locate(self, numbers: Sequence[int], geometry: Geometry) -> dict[int, list[Ray]]:
        """Places both ends, by what the results state or else by the .txrx, and gives the receivers' rays."""
        results = self.results
        has_points, is_driven = "paths" in results.files, is_route(results.receivers)
        self.places = read_places(results) if is_driven or not has_points else {}
        needed = self.receivers if is_driven else numbers
        missing = [number for number in needed if number not in self.places]
        rays = read_rays(results, self._listing, [*numbers, *missing] if has_points else numbers)
        if has_points:
            self.start = rays[numbers[0]][0].points[0]
            self.places |= {number: found[0].points[-1] for number, found in rays.items() if found}
        else:
            self.start = lay_out(results.transmitters, [results.point], self._study, geometry)[0]
            if missing:
                places = lay_out(results.receivers, missing, self._study, geometry)
                self.places |= dict(zip(missing, places, strict=True))
        return rays

    def _link(self, receiver: int, rays: list[Ray]) -> Link:
        """Marks the earliest ray as direct if nothing shows that it is not."""
        end = self.places[receiver]
        straight, distance = (
            np.array([1, -1])[:, None] * unit(end - self.start),
            np.linalg.norm(end - self.start),
        )
        directions = np.array([ray.end_directions for ray in rays])
        first = int(np.argmin([ray.delay for ray in rays]))
        if rays[first].chain == (UNKNOWN,):
            detour = rays[first].delay * speed_of_light - distance
            is_bent = np.linalg.norm(directions[first].sum(axis=0)) > _ANGLE_ERROR
            # Six digits place an end more coarsely, the further it is from the origin.
            error = _PLACE_ERROR + _SLOWNESS * distance + 1e-5 * np.abs(end).max()
            if detour < -error - 0.01 * distance:
                raise SomError(
                    f"{self.results.listing}: a path to receiver {receiver} is {-detour:.2f} m shorter than "
                    "its ends are apart; were they moved after the run?"
                )
            if detour < error and not is_bent:
                rays[first] = rays[first]._replace(chain=(), points=np.array([self.start, end]))
                directions[first] = np.where(np.isnan(directions[first]), straight, directions[first])
        if np.isnan(directions).any():
            self._summary.assumed(
                "the antennas' gains along the link for paths whose angles are in no doa or dod file"
            )
        aims = np.where(np.isnan(directions), straight, directions).swapaxes(0, 1)
        added_db = self._antennas[0].levels_db(aims[0]) + self._antennas[1].levels_db(aims[1])
        return Link(receiver, end, rays, directions, added_db)

    def _direct_db(self, link: Link) -> float | None:
        """How far the direct ray is from free space, beyond what the air may have absorbed."""
        index = next((index for index, ray in enumerate(link.rays) if not ray.chain), None)
        if index is None:
            return None
        excess = link.rays[index].excess_db(self.carrier) - link.added_db[index]
        absorbed = _most_absorption(self.carrier) * link.rays[index].delay * speed_of_light
        return float(excess - np.clip(excess, -absorbed, 0))

    def _settled(self, link: Link) -> Link:
        """A ray that only seemed direct, and is too weak for that, went through a wall or foliage."""
        if "paths" in self.results.files or (self._direct_db(link) or 0) > -_PASSAGE:
            return link
        unknown = np.full((3, 3), np.nan)
        return link._replace(rays=[ray._replace(chain=(UNKNOWN,), points=unknown) for ray in link.rays])

    def _level_error(self, links: Sequence[Link], agreement: Agreement) -> float:
        """What the direct paths show that the ends add, in dB, beyond what the project states."""
        sender, receiver = self._antennas
        pair, file = f"antennas {sender.name} and {receiver.name}", self.results.listing
        advice = "trace again with isotropic antennas or dipoles"
        if sender.polarisation != receiver.polarisation:
            raise SomError(f"{file} is between {pair}, which are polarised differently; {advice}")
        if sender.polarisation != "vertical":
            self._summary.assumed(f"that paths of {sender.polarisation} polarisation stand for vertical ones")
        errors = np.array([error for link in links if (error := self._direct_db(link)) is not None])
        is_known = sender.is_known and receiver.is_known
        if not len(errors):
            if not is_known:
                raise SomError(f"{file} has no line of sight to show the gain of {pair}; {advice}")
            self._summary.assumed("the project's power and antennas where no line of sight can confirm them")
            return 0.0
        middle = float(np.median(errors))
        fitted = 0.0 if is_known and abs(middle) < _AS_STATED else middle
        if (left := float(np.quantile(np.abs(errors - fitted), 0.95))) > _UNEVEN:
            raise SomError(
                f"{file}: lines of sight stay up to {left:.1f} dB from free space, so the patterns of "
                f"{pair} cannot be taken off; {advice}"
            )
        within = f"lines of sight within {left:.2f} dB of free space"
        taken = f"{sender.peak_db + receiver.peak_db + fitted:.1f} dBm of power and peak gains in {file.name}"
        if is_known and not fitted:
            agreement.levels_db.add(round(sender.peak_db + receiver.peak_db, 1) + 0.0)
            agreement.left_db = max(agreement.left_db, left)
        elif is_known:
            self._summary.assumed(f"{taken}, {fitted:+.1f} dB from what the project states, to put {within}")
        else:
            self._summary.assumed(f"{taken}, and the same in all directions from {pair}, to put {within}")
        return fitted


def _most_absorption(carrier: float) -> float:
    """In dB/m. Oxygen's peak is 15 dB/km at 60 GHz, and under 50 GHz the air takes less than 0.5."""
    return 0.02 if carrier > 50e9 else 0.0005
