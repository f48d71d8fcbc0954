"""Messages that were stored before their types gained fields."""

import numpy as np
import pytest
from release.reading import BAGS

from som_ros.core import topics
from som_ros.core.messages import BeamPrediction, PathTruth, VehicleTruth
from som_ros.recording.bag import Bag
from som_ros.recording.codec import decode, encode
from som_ros.recording.connection import Connection
from som_ros.recording.typestore import serialise, typestore
from som_ros.recording.upgrades import first_typestore

VEHICLES = "som_ros/msg/VehicleTruth"
TRUTH = VehicleTruth(stamp_ns=5, vehicle_ids=("a",), connected=np.ones(1), antennas=np.array([[1.0, 2, 3]]))
NEW = serialise(VEHICLES, encode(TRUTH))
OLD = NEW[:-4]  # Without the count of its kinds.


def test_the_releases_beams_know_nothing_of_blockage():
    beams = list(Bag(BAGS / "street-output").read(topics.BEAM, BeamPrediction))
    assert any(len(beam.beams) for beam in beams)
    assert all(np.isnan(beam.blockage_probability) and not len(beam.gains_db) for beam in beams)


def test_the_releases_paths_leave_towards_their_first_points(crossroad):
    truth = next(crossroad.read(topics.TRUTH_PATHS, PathTruth))
    towards = truth.points[0] - truth.tx_position
    assert truth.departure_directions[truth.point_paths[0]] == pytest.approx(
        towards / np.linalg.norm(towards)
    )


@pytest.mark.parametrize(
    ("data", "stated"),
    [
        (OLD, {}),  # Humble's bags state neither a definition nor a hash.
        (NEW, {}),
        (OLD, {"digest": first_typestore(VEHICLES).hash_rihs01(VEHICLES)}),
        (NEW, {"digest": typestore().hash_rihs01(VEHICLES)}),
        (OLD, {"definition": first_typestore(VEHICLES).generate_msgdef(VEHICLES, ros_version=2)[0]}),
    ],
)
def test_either_definition_is_read_whatever_the_bag_states(data, stated):
    record = Connection("/truth/vehicles", VEHICLES, "cdr", **stated).record(0, data)
    assert record.data == NEW
    assert decode(VehicleTruth, record.message()).antennas.tolist() == [[1, 2, 3]]


def test_a_new_message_in_a_bag_without_definitions_keeps_its_new_fields():
    data = serialise(VEHICLES, encode(VehicleTruth(stamp_ns=5, kinds=("bus",))))
    record = Connection("/truth/vehicles", VEHICLES, "cdr").record(0, data)
    assert decode(VehicleTruth, record.message()).kinds == ("bus",)


def test_a_converted_bag_has_the_present_definitions(som, tmp_path):
    assert som("convert", "rosbag", BAGS / "street", "-o", tmp_path / "new")[0] == 0
    assert typestore().hash_rihs01(VEHICLES) in (tmp_path / "new" / "metadata.yaml").read_text().replace(
        "\n", ""
    )
    old, new = (
        list(Bag(path).records([topics.TRUTH_VEHICLES])) for path in (BAGS / "street", tmp_path / "new")
    )
    assert new == old
