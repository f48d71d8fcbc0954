"""Arrays of any shape, link budgets and accuracies in the site file."""

from pathlib import Path

import numpy as np
import pytest
from helpers import RSU_SITE, changed

from som_ros.core.errors import SomError
from som_ros.core.models import site_identity
from som_ros.core.settings import validate
from som_ros.core.site import BeamArray, LinearArray, Site, load_site, save_site
from som_ros.recording.bag import Bag

MOUNT = {"position": (0, 0, 6), "rpy": (0, 0, 0), "carrier": 28e9}
SQUARE = [[0, 0, 0], [0, 0.5, 0], [0, 0, 0.5], [0, 0.5, 0.5]]
PAIRS = [[0, 0, 0], [0, 0, 0], [0, 0.5, 0], [0, 0.5, 0]]


def test_rows_are_counted_along_y_from_the_lowest():
    rows, listed = BeamArray(**MOUNT, antennas=4, rows=2), BeamArray(**MOUNT, elements=SQUARE)
    assert rows.element_positions.tolist() == listed.element_positions.tolist() == SQUARE
    assert (listed.antennas, listed.aperture, listed.beam_rows, listed.is_line) == (4, (1, 1), 2, False)
    line = BeamArray(**MOUNT, antennas=32)
    assert (line.aperture[0], line.beam_rows, line.is_line) == (16, 1, True)


@pytest.mark.parametrize(
    ("kind", "fields", "cause"),
    [
        (BeamArray, {"antennas": 100, "rows": 8}, "100 antennas do not make 8 equal rows"),
        (BeamArray, {"antennas": 8, "rows": 8}, "counts those of all rows"),
        (BeamArray, {"antennas": 8, "elements": SQUARE}, "4 elements for 8 antennas"),
        (BeamArray, {"rows": 2, "elements": SQUARE}, "rows or elements, not both"),
        (BeamArray, {"elements": (np.array(SQUARE) * 0.0107).tolist()}, "not in metres.* 0.01071 m"),
        (BeamArray, {"elements": (np.array(SQUARE) * 10.7).tolist()}, "5.35 apart.*millimetres"),
        (BeamArray, {"elements": (np.array(SQUARE) * 2).tolist(), "spacing": 0.6}, "does not scale"),
        (BeamArray, {"elements": [[0, 0, 0], [0.5, 0, 0]]}, "can tell no angle"),
        (BeamArray, {"elements": [*SQUARE, [0, 1e300, 0]]}, "within 2048 wavelengths"),
        (BeamArray, {"elements": [*SQUARE, [0, 70, 0]]}, "at most 64 wavelengths"),
        (BeamArray, {"elements": PAIRS}, "0 and 1 are at one place"),
        (BeamArray, {"antennas": 32, "elevation_beams": 4}, "several heights"),
        (BeamArray, {"antennas": 64, "rows": 8, "beams": 4096, "elevation_beams": 256}, "limit of 4096"),
        (BeamArray, {"antennas": 1024, "rows": 32}, "limit of 1024 for 1024 antennas"),
        (BeamArray, {"antennas": 8, "transmit_power": 200}, "dBm"),
        (BeamArray, {"antennas": 8, "bandwidth": 400}, "400e6"),
        (BeamArray, {"antennas": 8, "bandwidth": 28e9}, "half the carrier"),
        (BeamArray, {"antennas": 8, "noise_figure": -10}, "0 to 30 dB"),
        (BeamArray, {"antennas": 8, "rpy_accuracy": 2}, "2 degrees as 0.035"),
        (BeamArray, {"antennas": 8, "position_accuracy": 10}, "10 cm as 0.1"),
        (LinearArray, {"antennas": 8, "phase_accuracy": 20}, "20 degrees as 0.35"),
        (LinearArray, {"elements": PAIRS, "slants": [0.8, -0.8]}, "2 slants for 4 antennas"),
        (LinearArray, {"elements": PAIRS, "slants": [45, -45] * 2}, "radians"),
        (LinearArray, {"elements": PAIRS, "slants": [0.8, 0.8, -0.8, -0.8]}, "different slants"),
        (LinearArray, {"elements": PAIRS[1:3], "slants": [0.8, -0.8]}, "can tell no angle"),
    ],
)
def test_a_doubtful_array_is_refused(kind, fields, cause):
    with pytest.raises(SomError, match=cause):
        validate(kind, MOUNT | fields, "site.yaml")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"lidar": {"position": (0, 0, 0), "rpy": (0, 0, 0)}}, "lidar must be 0.5 to 50 m above"),
        ({"clock_accuracy": 10}, "10 ms as 0.01"),
    ],
)
def test_a_doubtful_pole_is_refused(fields, cause):
    values = RSU_SITE.model_dump()
    values["rsu"] |= fields
    with pytest.raises(SomError, match=cause):
        validate(Site, values, "site.yaml")


def test_accuracies_a_name_and_a_lidar_are_saved_and_change_no_models_identity(tmp_path):
    rsu, stated = RSU_SITE.rsu.model_dump(), {"position_accuracy": 0.1, "rpy_accuracy": 0.0}
    mounts = {name: rsu[name] | stated for name in ("camera", "depth", "csi_array", "beam_array")}
    mounts["csi_array"]["phase_accuracy"], mounts["beam_array"]["transmit_power"] = 0.35, 23
    site = changed(RSU_SITE, "rsu", name="north", lidar=rsu["depth"], clock_accuracy=0.01, **mounts)
    save_site(site, tmp_path / "site.yaml")
    assert load_site(tmp_path / "site.yaml") == site
    folded = changed(site, "rsu", **{name: rsu[name] | {"rows": 2} for name in ("csi_array", "beam_array")})
    for section in "rsu", "sweeps":
        assert site_identity(site, section) == site_identity(RSU_SITE, section)
        assert site_identity(folded, section) != site_identity(RSU_SITE, section)


@pytest.mark.parametrize(
    ("name", "digest"), [("street", "3ec4551b2d15c317"), ("crossroad", "46e59b3e52d01718")]
)
def test_a_released_bag_keeps_the_digest_by_which_models_name_it(name, digest):
    assert Bag(Path(__file__).parents[1] / "release" / "bags" / name).digest.startswith(digest)
