from dataclasses import replace

import numpy as np
import pytest
from helpers import scan

from som_ros.channel.scan_checks import fault_in
from som_ros.core.limits import MAX_BODY_POINTS, MAX_GROUND_POINTS, MAX_SCAN_RANGES, MAX_SCAN_ROWS
from som_ros.core.reasons import NO_REASON

PLAIN = scan("a", (0, 0, 2))
WITH_IMAGE = replace(
    PLAIN,
    orientation=np.array([0, 0, 0, 1.0]),
    elevations=np.float32([-np.pi / 2, 0, np.pi / 2]),
    ranges=np.zeros(12, np.uint8),
)


def test_a_scan_is_valid_with_or_without_a_range_image():
    assert fault_in(PLAIN, "map") == fault_in(WITH_IMAGE, "map") == NO_REASON


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("ground_points", np.zeros((MAX_GROUND_POINTS + 1, 3), np.int16), "ground points, over the limit"),
        ("body_points", np.zeros((MAX_BODY_POINTS + 1, 3), np.int16), "body points, over the limit"),
        ("ranges", np.zeros(3 * MAX_SCAN_RANGES, np.uint8), "ranges, over the limit"),
        ("elevations", np.linspace(-1, 1, MAX_SCAN_ROWS + 1), "elevations, over the limit"),
        ("ranges", np.zeros(13, np.uint8), "13 ranges do not fill 3 rows"),
        ("ranges", np.zeros(0, np.uint8), "0 ranges do not fill 3 rows"),
        ("elevations", np.float32([]), "12 ranges do not fill 0 rows"),
        *(
            ("elevations", np.float32(values), "elevations do not rise")
            for values in ([0, 0, 1], [1, 0, -1], [0, np.nan, 1], [0, np.inf, np.inf], [-15, 0, 15])
        ),
        *(
            ("orientation", np.full(4, value), "orientation is no rotation")
            for value in (0, 1e-300, 1e308, np.inf, np.nan)
        ),
        ("orientation", np.array([0, np.nan, 0, 1]), "orientation is no rotation"),
        *(("voxel_size", value, "voxel size is absurd") for value in (-1, 1e9, np.nan)),
        ("mount_accuracy", np.array([-1.0, 0]), "accuracy is absurd"),
        ("mount_accuracy", np.array([0, np.inf]), "accuracy is absurd"),
    ],
)
def test_a_field_that_a_kernel_could_not_index_or_trust_is_refused(name, value, cause):
    assert cause in fault_in(replace(WITH_IMAGE, **{name: value}), "map").text
