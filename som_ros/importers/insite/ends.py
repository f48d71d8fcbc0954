"""Whose antenna each end of a link is, and where on its vehicle. Paths that miss the vehicles are refused."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.importers.airsim.frames import WORLD
from som_ros.importers.airsim.recording import Recording
from som_ros.importers.airsim.settings import Vehicle
from som_ros.importers.airsim.tracks import Fixed, Track
from som_ros.importers.insite.runs import Link
from som_ros.importers.summary import Summary

_ROOF = 2.0  # m above a vehicle's origin, which do not count as a miss
_SAME_PLACE = 0.05  # m
_WANDER = 0.25  # The share of the reach by which an antenna may move about on its vehicle.


class Ends:
    """Adds to the recording's places any base station that only InSite knows."""

    def __init__(self, recording: Recording, to_map: Pose, reach: float, summary: Summary) -> None:
        self._recording, self._to_map, self._reach, self._summary = recording, to_map, reach, summary
        self.stations: list[str] = []

    def join(self, links: Sequence[Link]) -> tuple[list[Link], dict[str, Array]]:
        """The distinct links with both ends named, and each antenna in its vehicle's frame."""
        for link in links:
            pose = self._pose(link.rx, link)
            if link.rx_end is not None and self._miss(link.rx, pose, link.rx_end) > self._reach:
                raise self._refusal(link, "end", link.rx, link.rx_end, links)
        by_source = defaultdict(list)
        for link in links:
            by_source[link.tx or link.source].append(link)
        for name, group in by_source.items():
            self._name_transmitter(name, group, links)
        kept = self._distinct(links)
        return kept, self._antennas(kept, links)

    def _pose(self, name: str, link: Link) -> Pose:
        if (place := self._recording.places.get(name)) is None:
            placed = ", ".join(self._recording.places) or "no vehicle"
            raise SomError(f"{link.place}: the recording has no poses of {name}; it has those of {placed}")
        if (motion := place.at(link.stamp_ns)) is None:
            assert isinstance(place, Track)
            first, last = place.stamps_ns[[0, -1]] // 1_000_000
            raise SomError(
                f"{link.place}: {name} has no pose at {link.stamp_ns // 1_000_000} ms; "
                f"its stamps run from {first} to {last}"
            )
        return motion.pose

    def _miss(self, name: str, pose: Pose, end: Array) -> float:
        """How far a point is from a vehicle's origin or, as on a pole, from one of its sensors."""
        rig = self._recording.rig
        cameras = [rig.camera(name, key) for key in rig.vehicles.get(name, Vehicle()).cameras]
        mounts = [device.mount.position for device in (*cameras, *rig.sensors(name).values())]
        offsets = end - pose.apply(np.array([np.zeros(3), *mounts]))
        offsets[:, 2] -= offsets[:, 2].clip(0, _ROOF)
        return float(np.linalg.norm(offsets, axis=1).min())

    def _nearest(self, end: Array, link: Link) -> str:
        misses = [
            (self._miss(name, motion.pose, end), name)
            for name, place in self._recording.places.items()
            if name not in self.stations and (motion := place.at(link.stamp_ns))
        ]
        miss, name = min(misses)
        return name if miss <= self._reach else ""

    def _name_transmitter(self, name: str, group: Sequence[Link], links: Sequence[Link]) -> None:
        seen = [(link, link.tx_end) for link in group if link.tx_end is not None]
        if name in self._recording.vehicles:
            for link, end in seen:
                if self._miss(name, self._pose(name, link), end) > self._reach:
                    raise self._refusal(link, "start", name, end, links)
            return
        owners = ["" if link.tx else self._nearest(end, link) for link, end in seen]
        stays = bool(seen) and np.ptp([end for _, end in seen], axis=0).max() < _SAME_PLACE
        if stays and (len(set(owners)) > 1 or not owners[0]):  # Vehicles may pass close to a mast.
            self._summary.assumed(
                f"that transmitter {name}, which stays put and is no vehicle, is a base station"
            )
            self._recording.places[name] = Fixed(Pose(seen[0][1]))
            self.stations.append(name)
            owners = [name] * len(seen)
        for (link, _), owner in zip(seen, owners, strict=True):
            if not owner:
                raise SomError(
                    f"{link.place}: transmitter {name} of {link.file.name} moves, "
                    + ("but is not in the recording" if link.tx else "but its paths start at no vehicle")
                )
            link.tx = owner
        for link in group:
            if link.tx_end is None:
                link.tx = owners[0] if len(set(owners)) == 1 else ""

    def _distinct(self, links: Sequence[Link]) -> list[Link]:
        kept: dict[tuple[int, frozenset[str]], Link] = {}
        for link in links:
            earlier = kept.get(key := (link.stamp_ns, frozenset((link.tx, link.rx))))
            if not link.tx:
                self._summary.skipped("links without paths, whose transmitter is unknown", link.place)
            elif link.tx == link.rx:
                self._summary.skipped("links from a vehicle to itself", link.place)
            elif earlier and earlier.tx == link.tx:
                raise SomError(f"{link.place}: the link from {link.tx} to {link.rx} has that stamp twice")
            elif earlier:
                self._summary.skipped("links that are another's reverse", link.place)
            else:
                kept[key] = link
        if not any(link.rx_end is not None for link in kept.values()):
            raise SomError(f"{links[0].place}: no row of the table has a path between two different ends")
        return list(kept.values())

    def _antennas(self, kept: Sequence[Link], links: Sequence[Link]) -> dict[str, Array]:
        seen = defaultdict(list)
        for link in kept:
            for name, end in (link.tx, link.tx_end), (link.rx, link.rx_end):
                pose = self._pose(name, link)
                if end is not None:
                    seen[name].append((link, pose.to_local(end)))
        antennas = {}
        for name, found in seen.items():
            offsets = np.array([offset for _, offset in found])
            antennas[name] = np.median(offsets, axis=0)
            errors = np.linalg.norm(offsets - antennas[name], axis=1)
            if errors.max() > _WANDER * self._reach:
                raise SomError(
                    f"{found[errors.argmax()][0].place}: the paths miss {name}'s antenna by "
                    f"{errors.max():.1f} m, going by its other rows; {self._advice(links)}"
                )
            x, y, z = antennas[name].round(2) + 0.0
            where = f"{x:g} m ahead, {y:g} m left and {z:g} m up"
            if name not in self.stations:
                self._summary.found(f"{name}'s antenna {where}, to within {errors.max():.2f} m")
        return antennas

    def _refusal(self, link: Link, verb: str, name: str, end: Array, links: Sequence[Link]) -> SomError:
        distance = np.linalg.norm(end - self._pose(name, link).position)
        return SomError(f"{link.place}: the paths {verb} {distance:.1f} m from {name}; {self._advice(links)}")

    def _advice(self, links: Sequence[Link]) -> str:
        """The turn and shift that would put the receivers on their vehicles, if one clearly does."""
        general = "check the table, the spawn points, --transform and --reach"
        pairs = [(k.rx_end, self._pose(k.rx, k).position) for k in links if k.rx_end is not None]
        ends, vehicles = map(np.array, zip(*pairs, strict=True))
        theirs, ours = (
            points[:, 0] + 1j * points[:, 1] for points in (self._to_map.to_local(ends), vehicles)
        )
        turn = np.exp(1j * np.angle(np.vdot(theirs - theirs.mean(), ours - ours.mean())))
        origin = ours.mean() - turn * theirs.mean()
        error, now = np.abs(origin + turn * theirs - ours), np.linalg.norm((ends - vehicles)[:, :2], axis=1)
        if ours.std() < self._reach or error.max() > min(self._reach, now.max() / 2):
            return general
        north, east, _ = WORLD.apply([origin.real, origin.imag, 0])
        yaw = (270 - np.degrees(np.angle(turn))) % 360 - 180
        return f"{general}. Seen from above, --transform {north:.1f},{east:.1f},Z,{yaw:.1f} nearly fits"
