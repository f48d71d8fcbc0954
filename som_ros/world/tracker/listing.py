"""The tracker's road users, each once, whether a track or a connected vehicle's hypothesis knows it best."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.core.messages import Tracks
from som_ros.world.tracker.antennas import antenna_of
from som_ros.world.tracker.installation import POSITION
from som_ros.world.tracker.loops import copy_into
from som_ros.world.tracker.shapes import CAR
from som_ros.world.tracker.state import HEIGHT, LENGTH, TRACK, VX, VY, WIDTH, YAW, YAW_RATE, Bank, X, Y, Z
from som_ros.world.tracker.tracker import CONFIRMED, Tracker
from som_ros.world.tracker.update import CLOCK, Observer, body_gradient, state_at, variance_of

_DRIVING = 2.0  # m/s
_NOW = 0.15  # s


def _vehicles_and_others(tracker: Tracker) -> tuple[dict[str, int], Array]:
    """The rows of the connected vehicles whose place is known, and of the other confirmed tracks."""
    identities, facts = tracker.identities, tracker.filters.facts
    best = {name: identities.best(vehicle) for name, vehicle in identities.vehicles.items()}
    named = {
        name: row
        for name, row in best.items()
        if identities.has_range(identities.vehicles[name], row, tracker.time)
    }
    is_other = (
        (facts["role"] == TRACK)
        & (facts["hits"] >= CONFIRMED)
        & ~np.isin(facts["id"], facts["id"][list(named.values())])
    )
    return named, is_other.nonzero()[0]


def unidentified_vehicles(tracker: Tracker) -> list[int]:
    """The tracks of driving vehicles that are being seen, and have no name."""
    rows, facts = _vehicles_and_others(tracker)[1], tracker.filters.facts
    is_driving = np.hypot(*tracker.bank.means[rows, VX : VY + 1].T) > _DRIVING
    is_vehicle = (facts["has_heading"][rows] > 0) & (facts["kind"][rows] >= CAR)
    return list(rows[is_driving & is_vehicle & (facts["seen"][rows] > tracker.time - _NOW)].tolist())


def list_tracks(tracker: Tracker, time: float, stamp_ns: int, frame: str) -> Tracks:
    return tracks_and_rows(tracker, time, stamp_ns, frame)[0]


def tracks_and_rows(tracker: Tracker, time: float, stamp_ns: int, frame: str) -> tuple[Tracks, Array]:
    named, others = _vehicles_and_others(tracker)
    rows, facts = np.array([*named.values(), *others], np.int64), tracker.filters.facts
    site = tracker.installation.observer(POSITION)
    site = site._replace(columns=site.columns * (np.arange(len(site.columns)) != CLOCK))
    cuboids, motions, covariances, antennas = _describe(tracker.bank, rows, time, site)
    antennas[len(named) :] = np.nan
    ids, taken = facts["id"][rows], set[int]()
    for index, (name, own) in enumerate(zip(named, ids.tolist(), strict=False)):
        if own in taken:  # Two vehicles may be taken for one body.
            ids[index] = own = int(facts["id"][tracker.identities.vehicles[name].rows[0]])
        taken.add(own)
    tracks = Tracks(
        stamp_ns=stamp_ns,
        frame=frame,
        ids=ids,
        vehicle_ids=(*named, *[""] * len(others)),
        cuboids=cuboids,
        velocities=motions[:, :3],
        yaw_rates=motions[:, 3],
        covariances=covariances,
        antennas=antennas,
        unseen=np.maximum(time - facts["seen"][rows], 0),
    )
    return tracks, rows


@kernel
def _describe(bank: Bank, rows: Array, time: float, site: Observer) -> tuple[Array, Array, Array, Array]:
    count = len(rows)
    cuboids, motions, covariances, antennas = (
        np.empty((count, 7)),
        np.empty((count, 4)),
        np.empty((count, 3)),
        np.empty((count, 3)),
    )
    for index, row in enumerate(rows):
        state, fact = state_at(bank, row, time), bank.facts[row]
        yaw, climb = (
            math.atan2(math.sin(state[YAW]), math.cos(state[YAW])),
            fact["slope_x"] * state[VX] + fact["slope_y"] * state[VY],
        )
        middle = state[Z] + state[HEIGHT] / 2
        copy_into(
            cuboids[index],
            np.array([state[X], state[Y], middle, state[LENGTH], state[WIDTH], state[HEIGHT], yaw]),
        )
        copy_into(motions[index], np.array([state[VX], state[VY], climb, state[YAW_RATE]]))
        copy_into(antennas[index], np.array(antenna_of(state)))
        spread = covariances[index]
        for column, (x, y) in enumerate(((1.0, 0.0), (1.0, 1.0), (0.0, 1.0))):
            spread[column] = variance_of(
                bank, row, time, site, state, body_gradient(state, 0.0, 0.0, 0.0, x, y, 0.0)
            )
        spread[1] = (spread[1] - spread[0] - spread[2]) / 2
    return cuboids, motions, covariances, antennas
