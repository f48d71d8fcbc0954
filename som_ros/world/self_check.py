"""Whether a scan's range image contradicts its own points. Its rays would clear real things away."""

from __future__ import annotations

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.core.messages import LidarFeatures
from som_ros.world.landmarks import in_metres, view_of
from som_ros.world.rigid import HERE
from som_ros.world.views import View, seen_beyond

_SAMPLES, _FEWEST = 32, 16  # of the voxels and of the ground points, and in all that must be in view
_MARGIN = 2.0  # m past a point, which is more than a range's coding or a voxel explains
_MOST_PASSED = 0.9  # of the samples. Real scans reach a quarter, as a cell has its farthest return.
_AXES = np.eye(3)


def sees_through_itself(scan: LidarFeatures) -> bool:
    parts = [each[:: 1 + len(each) // _SAMPLES] for each in (scan.voxels, scan.ground_points)]
    passed, seen = _count_passed(view_of(scan, _AXES, HERE), in_metres(np.concatenate(parts), _AXES, HERE))
    return seen >= _FEWEST and passed > _MOST_PASSED * seen


@bare_kernel
def _count_passed(view: View, points: Array) -> tuple[int, int]:
    """How many of (n, 3) points all the rays round them went past, and how many are in the field of view."""
    passed = seen = 0
    for index in range(len(points)):
        least, _ = seen_beyond(view, points[index, 0], points[index, 1], points[index, 2])
        passed, seen = passed + (least > _MARGIN), seen + (least > -np.inf)
    return passed, seen
