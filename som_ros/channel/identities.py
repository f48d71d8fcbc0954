"""Ids for things that a scheme finds anew each time."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.world.assignment import assign


class Identities:
    """Each method gives the things' ids, and their indices last time or -1 for those that are new."""

    def __init__(self) -> None:
        self._ids, self._next = np.zeros(0, np.int64), 0
        self.forget()

    def forget(self) -> None:
        self._places, self._keys = np.zeros((0, 0)), np.zeros(0, np.int64)
        self._key_order = np.zeros(0, np.int64)

    def by_place(self, places: Array, reach: float) -> tuple[Array, Array]:
        """A thing is one that was within reach of its place, a row of (n, d)."""
        places = np.array(places, float, order="C")
        before = assign(_distances(places, self._places, float(reach)))
        self.forget()
        self._places = places
        return self._number(before)

    def by_key(self, keys: Array) -> tuple[Array, Array]:
        """A thing is the one that had its key. Several of one key are matched in their order."""
        keys = np.array(keys, np.int64)
        order = np.argsort(keys, kind="stable")
        before = _merge(keys, order, self._keys, self._key_order)
        self.forget()
        self._keys, self._key_order = keys, order
        return self._number(before)

    def _number(self, before: Array) -> tuple[Array, Array]:
        self._ids, self._next = _carry(self._ids, before, self._next)
        return self._ids.copy(), before


@kernel
def _distances(places: Array, others: Array, reach: float) -> Array:
    """(n, m), as shares of the reach."""
    shares = np.empty((len(places), len(others)))
    for row in range(len(places)):
        for column in range(len(others)):
            square = 0.0
            for axis in range(min(places.shape[1], others.shape[1])):
                square += (places[row, axis] - others[column, axis]) ** 2
            shares[row, column] = math.sqrt(square) / reach if square < reach * reach else 1.0
    return shares


@kernel
def _merge(keys: Array, order: Array, old_keys: Array, old_order: Array) -> Array:
    before, old = np.full(len(keys), -1), 0
    for index in order:
        while old < len(old_order) and old_keys[old_order[old]] < keys[index]:
            old += 1
        if old < len(old_order) and old_keys[old_order[old]] == keys[index]:
            before[index], old = old_order[old], old + 1
    return before


@kernel
def _carry(old_ids: Array, before: Array, next_id: int) -> tuple[Array, int]:
    ids = np.empty(len(before), np.int64)
    for index in range(len(before)):
        ids[index] = old_ids[before[index]] if before[index] >= 0 else next_id
        next_id += before[index] < 0
    return ids, next_id
