"""The links of one made-up crossroads, and how their paths are compared."""

from itertools import combinations

import numpy as np
from ray_scenes import (
    crossroads,
)

from som_ros.core.messages import Interaction

STREET, ANTENNAS = crossroads(1)
LINKS = list(combinations(ANTENNAS, 2))


def power(found):
    return np.sum(np.abs(found.amplitudes) ** 2)


def by_ids(found, backwards=False):
    """The index of each path that is not diffuse, by what it meets."""
    met = (
        [pair for pair in zip(*row, strict=True) if pair[0]]
        for row in zip(found.interactions, found.ids, strict=True)
    )
    return {
        tuple(row[::-1] if backwards else row): index
        for index, row in enumerate(met)
        if found.interactions[index, 0] != Interaction.DIFFUSE
    }
