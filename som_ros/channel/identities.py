"""Ids for things that a scheme finds anew each time."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.assignment import assign


class Identities:
    def __init__(self) -> None:
        self._next = 0
        self.forget()

    def forget(self) -> None:
        self._ids = self._keys = self._order = np.zeros(0, np.int64)
        self._places = np.zeros((0, 0))

    def update(
        self, keys: Array, places: Array | None = None, reach: float | Array = 0.0
    ) -> tuple[Array, Array]:
        """Each thing's id, and its index last time or -1 if it is new.

        A thing is one that had its key and was within reach of its place, a row of (n, d). Each may have
        a reach of its own. Without places, things of one key are matched in their order.
        """
        keys = np.array(keys, np.int64)
        places = np.zeros((len(keys), 0)) if places is None else np.array(places, float, order="C")
        if places.shape[1] != self._places.shape[1]:
            self.forget()
        order = keys.argsort(kind="stable")
        before = _match(
            keys, order, places, self._keys, self._order, self._places, np.full(len(keys), reach, float)
        )
        self._keys, self._order, self._places = keys, order, places
        self._ids, self._next = _carry(self._ids, before, self._next)
        return self._ids.copy(), before


@kernel
def _costs(places: Array, rows: Array, old_places: Array, columns: Array, reaches: Array) -> Array:
    """The distances between some places and some old ones, as shares of the reaches."""
    costs, old = np.zeros((len(rows), len(columns))), np.empty((places.shape[1], len(columns)))
    for axis in range(len(old)):  # An axis is then contiguous, and the loops over it are vectorised.
        for column in range(len(columns)):
            old[axis, column] = old_places[columns[column], axis]
    for row in range(len(rows)):
        for axis in range(len(old)):
            place = places[rows[row], axis]
            for column in range(len(columns)):
                costs[row, column] += (place - old[axis, column]) ** 2
        reach = reaches[rows[row]]
        for column in range(len(columns)):
            costs[row, column] = math.sqrt(costs[row, column]) / reach
    return costs


@kernel
def _match(
    keys: Array,
    order: Array,
    places: Array,
    old_keys: Array,
    old_order: Array,
    old_places: Array,
    reaches: Array,
) -> Array:
    """Walk both lists in the order of their keys, and match the runs that share one."""
    before, start, old_start = np.full(len(keys), -1), 0, 0
    while start < len(keys):
        key, end = keys[order[start]], start
        while end < len(keys) and keys[order[end]] == key:
            end += 1
        while old_start < len(old_keys) and old_keys[old_order[old_start]] < key:
            old_start += 1
        old_end = old_start
        while old_end < len(old_keys) and old_keys[old_order[old_end]] == key:
            old_end += 1
        if places.shape[1] == 0:
            for turn in range(min(end - start, old_end - old_start)):
                before[order[start + turn]] = old_order[old_start + turn]
        elif old_end > old_start:
            matches = assign(
                _costs(places, order[start:end], old_places, old_order[old_start:old_end], reaches)
            )
            for turn in range(end - start):
                if matches[turn] >= 0:
                    before[order[start + turn]] = old_order[old_start + matches[turn]]
        start, old_start = end, old_end
    return before


@kernel
def _carry(old_ids: Array, before: Array, next_id: int) -> tuple[Array, int]:
    ids = np.empty(len(before), np.int64)
    for index in range(len(before)):
        ids[index] = old_ids[before[index]] if before[index] >= 0 else next_id
        next_id += before[index] < 0
    return ids, next_id
