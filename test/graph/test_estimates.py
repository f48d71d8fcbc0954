"""What the stage sends of a scheme's expected powers, blockage, elevation and alarm."""

import numpy as np
import pytest
from helpers import RSU_SITE, changed

from som_ros.beam.scheme import BeamScheme, Estimate
from som_ros.core import topics
from som_ros.core.messages import Status, VehiclePosition
from som_ros.graph.beam_stage import BeamSettings, BeamStage
from som_ros.radio.codebook import Codebook, Ranking

RANKING = Ranking(np.array([7, 3]), np.array([0.8, 0.2]), 2)


def sent(site=RSU_SITE, **fields):
    class Fixed(BeamScheme):
        def observe(self, features):
            pass

        def predict(self, vehicle_id, stamp_ns, target_ns):
            return Estimate(0.1, 0.01, **fields)

    fix = VehiclePosition(stamp_ns=0, frame="map", vehicle_id="car", position=np.zeros(3), accuracy=1.0)
    ((_, beam),) = BeamStage(site, BeamSettings(), Fixed).receive(topics.POSITION, fix, 0)
    return beam


def test_gains_go_out_beside_their_beams():
    beam = sent(ranking=RANKING, gains_db=[-70, -75], blockage_probability=1)
    assert dict(zip(beam.beams, beam.gains_db, strict=True)) == {7: -70, 3: -75}
    assert beam.blockage_probability == 1


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"gains_db": np.zeros(8)}, "gains_db"),
        ({"ranking": RANKING, "gains_db": np.zeros(64)}, "gains_db"),
        ({"ranking": RANKING, "gains_db": np.zeros((2, 1))}, "gains_db"),
        ({"blockage_probability": 30}, "blockage_probability"),
        ({"blockage_probability": -1}, "blockage_probability"),
        ({"elevation": 30, "elevation_std": 1}, "elevation"),
        ({"elevation": 0, "elevation_std": 0}, "elevation"),
    ],
)
def test_values_that_would_be_misread_make_the_beam_invalid(fields, word):
    beam = sent(**fields)
    assert beam.status == Status.INVALID and word in beam.reason and not len(beam.gains_db)


def test_a_panels_beam_is_ranked_by_the_schemes_elevation_or_else_by_the_positions():
    site = changed(
        RSU_SITE, "rsu", beam_array=RSU_SITE.rsu.beam_array.model_dump() | {"antennas": 128, "rows": 8}
    )
    array, place = site.rsu.beam_array, np.array([0.0, 12, 1.5])
    stated, placed = sent(site, position=place, elevation=0.3, elevation_std=0.01), sent(site, position=place)
    assert (stated.elevation, stated.elevation_std) == (0.3, 0.01)
    assert stated.beams[0] == Codebook.of(array).rank_among(0.1, 0.01, np.array([0.3]), 0.01).beams[0]
    local = array.pose.to_local(place)
    assert placed.elevation == pytest.approx(np.arcsin(local[2] / np.linalg.norm(local)))
    assert placed.elevation_std > 0 and placed.beams[0] != stated.beams[0]


def test_an_alarm_degrades_the_beam():
    beam = sent(alarm="the camera has moved")
    assert (beam.status, beam.reason) == (Status.DEGRADED, "the camera has moved")
