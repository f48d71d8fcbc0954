"""Which space a recording has shown to be empty, if only while no traffic was in it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from som_ros.core.compiled import kernel
from som_ros.core.geometry import Array
from som_ros.evaluate.coverage.survey import Survey
from som_ros.propagation.tracer import Tracer
from som_ros.world.views import View, seen_beyond

_SNAPSHOTS = 40  # of a survey, whose scans say what was ever seen. Neighbouring ones show the same.


def lasting_views(survey: Survey) -> list[View]:
    """Enough of a survey's to show the space that is empty when no traffic is in it."""
    chosen = np.unique(np.linspace(0, len(survey.snapshots) - 1, _SNAPSHOTS).astype(int))
    return [view for index in chosen[::-1] for view in survey.snapshots[index].in_scene.views]


def ever_empty(probes: Array, views: Sequence[View], tracer: Tracer) -> Array:
    """Whether any view shows each of (n, 3) points empty.

    A scan that is a little misplaced seems to see just behind a wall, so the tracer's faces overrule it.
    """
    found = np.zeros(len(probes), bool)
    for view in views:
        rest = np.flatnonzero(~found)
        rest = rest[_are_empty(view, probes[rest])]
        found[rest] = ~tracer.is_cut(view.origin, probes[rest])
    return found


@kernel
def _are_empty(view: View, probes: Array) -> Array:
    """Whether rays have passed on all sides of each."""
    are_empty = np.empty(len(probes), np.bool_)
    for index in range(len(probes)):
        are_empty[index] = seen_beyond(view, probes[index, 0], probes[index, 1], probes[index, 2])[0] > 0
    return are_empty
