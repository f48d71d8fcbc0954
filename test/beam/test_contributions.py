"""Each sensor, mount and network changes the beam as it should."""

import numpy as np
import pytest
from driving import CAR, TIMES, detections, driving, errors, frames, predicted, soundings
from helpers import RSU_SITE, changed, ns

from som_ros.core import topics
from som_ros.core.messages import Event, Status, VehiclePosition

CSI, CAMERA, DEPTH = range(3)  # in a beam's weights


@pytest.mark.parametrize("scheme", ["default", "geometric"])
@pytest.mark.parametrize("lane", [9, 15])
def test_a_camera_gives_the_range_that_csi_cannot(scheme, lane):
    car = driving(-9, lane, 8)
    beam = predicted(detections([car], TIMES), soundings("car", car, TIMES), scheme=scheme)[-1]
    assert beam.position == pytest.approx(car(2.0), abs=0.8)
    assert beam.velocity == pytest.approx([8, 0, 0], abs=1)
    assert beam.weights[CAMERA] > 0 == beam.weights[DEPTH]


def test_a_camera_alone_keeps_the_beam_on_its_vehicle_when_csi_stops():
    car, other = driving(-9, 11, 8), driving(12, 17, -10)
    beams = predicted(detections([other, car], TIMES), soundings("car", car, TIMES[:6]))
    last = [beam for beam in beams if beam.vehicle_id == "car"][-1]
    assert (last.stamp_ns, last.status, last.weights[CAMERA]) == (ns(1.9), Status.DEGRADED, 1)
    assert errors(beams, car).max() < 0.06  # A box's middle is up to 0.6 m from the antenna.


def test_all_three_sensors_have_a_say():
    beams = predicted(detections([CAR], TIMES), frames([CAR], TIMES), soundings("car", CAR, TIMES))
    assert {beam.status for beam in beams[5:]} == {Status.OK}
    assert (beams[12].weights[:3] > 0).all()
    assert errors(beams, CAR).max() < 0.008


def test_raising_the_whole_site_changes_no_beam():
    rsu, rise = RSU_SITE.rsu.model_dump(), np.array([0, 0, 40.0])
    mounts = {
        name: rsu[name] | {"position": tuple(rsu[name]["position"] + rise)}
        for name in ("camera", "depth", "csi_array", "beam_array")
    }
    low, high = (
        predicted(detections([CAR], TIMES), soundings("car", CAR, TIMES), site=site)
        for site in (RSU_SITE, changed(RSU_SITE, "rsu", road_height=40, **mounts))
    )
    assert [beam.angle for beam in high[1:]] == pytest.approx([beam.angle for beam in low[1:]], abs=1e-6)
    assert high[-1].position == pytest.approx(low[-1].position + rise)


@pytest.mark.parametrize(
    "mount", [{"position": (-2.0, 0.5, 5.0)}, {"rpy": (0, 0.2, 1.9)}, {"rpy": (0.2, 0.1, 1.3)}], ids=str
)
def test_the_sub_6_ghz_array_may_be_mounted_apart_from_the_beam_array(mount):
    array, car = RSU_SITE.rsu.csi_array.model_copy(update=mount), driving(-8, 11, 8)
    site = changed(RSU_SITE, "rsu", csi_array=array.model_dump())
    beams = predicted(frames([car], TIMES), soundings("car", car, TIMES, array), site=site)
    assert errors(beams, car).max() < 0.006
    assert beams[-1].weights[CSI] > 0.2


def test_a_broadcast_position_is_carried_on_to_the_target_time():
    fields = {"frame": "map", "vehicle_id": "car", "accuracy": 0.5}
    fixes = [
        Event(topics.POSITION, ns(t), VehiclePosition(stamp_ns=ns(t), position=CAR(t), **fields))
        for t in TIMES
    ]
    assert errors(predicted(fixes, horizon=0.4), CAR, start=0.5).max() < 0.005
