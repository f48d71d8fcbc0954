"""Assignment where nearly every pair is ruled out, at which SciPy's dense solver is five times slower."""

from __future__ import annotations

import math

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array


@kernel
def assign(costs: Array) -> Array:
    """Each row's column, or -1, at the least total cost. A row without one costs 1, so only less is a match.

    Rows join one at a time, each by its shortest augmenting path (Jonker and Volgenant).
    """
    rows, columns = costs.shape
    matches, holders, prices = np.full(rows, -1), np.full(columns, -1), np.zeros(columns)
    distances, via = np.full(columns, math.inf), np.empty(columns, np.int64)
    reached, settled = np.empty(columns, np.int64), np.zeros(columns, np.bool_)
    for joining in range(rows):
        # The path ends at a free column, or with a row that gives up its own.
        row, base, count = joining, 0.0, 0
        total, last_row, last_column = math.inf, joining, -1
        while True:
            if base + 1 < total:
                total, last_row = base + 1, row
            for column in range(columns):
                if costs[row, column] < 1 and not settled[column]:
                    distance = base + costs[row, column] + prices[column]
                    if distance < distances[column]:
                        if distances[column] == math.inf:
                            reached[count], count = column, count + 1
                        distances[column], via[column] = distance, row
            nearest, least = -1, total
            for index in range(count):
                column = reached[index]
                is_free_tie = distances[column] == least and holders[column] < 0
                if not settled[column] and (distances[column] < least or is_free_tie):
                    nearest, least = column, distances[column]
            if nearest < 0:
                break
            if holders[nearest] < 0:
                total, last_row, last_column = least, via[nearest], nearest
                break
            row, settled[nearest] = holders[nearest], True
            base = least - costs[row, nearest] - prices[nearest]

        while True:
            if last_column >= 0:
                holders[last_column] = last_row
            matches[last_row], last_column = last_column, matches[last_row]
            if last_row == joining:
                break
            last_row = via[last_column]
        for index in range(count):
            column = reached[index]
            if settled[column]:
                prices[column] += total - distances[column]
            distances[column], settled[column] = math.inf, False
    return matches
