"""The codes that programs test, from each kind of cause to the message."""

from dataclasses import replace

import numpy as np
import pytest
from driving import CAR, TIMES, frames, predicted, soundings
from helpers import RSU_SITE, ns
from release.reading import BAGS

from som_ros.beam.scheme import BeamScheme, Estimate
from som_ros.core import topics
from som_ros.core.errors import NoEstimate, SomError
from som_ros.core.limits import MAX_NAME
from som_ros.core.messages import BeamPrediction, CsiFeatures, Status, VehiclePosition
from som_ros.core.reasons import NO_REASON, Reason, ReasonCode, joined
from som_ros.graph.beam_stage import BeamSettings, BeamStage
from som_ros.graph.slots import Slots, Vehicle
from som_ros.recording.bag import Bag
from som_ros.recording.codec import decode, encode
from som_ros.recording.typestore import serialise, typestore

FIX = VehiclePosition(stamp_ns=ns(0), frame=RSU_SITE.frame, vehicle_id="car", position=np.array([0, 11.0, 0]))
SURE = Estimate(angle=0.1, angle_std=0.01)


def stage_that(answer):
    class Fixed(BeamScheme):
        def observe(self, features):
            pass

        def predict(self, vehicle_id, stamp_ns, target_ns):
            if isinstance(answer, Exception):
                raise answer
            return answer

    return BeamStage(RSU_SITE, BeamSettings(send_tracks=False), Fixed)


def test_the_message_file_has_the_same_codes():
    constants = typestore().fielddefs["som_ros/msg/ReasonCode"][0]
    assert {name: value for name, _, value in constants} == ReasonCode.__members__


@pytest.mark.parametrize(
    ("answer", "fix", "status", "codes"),
    [
        (SURE, FIX, Status.OK, ReasonCode.NONE),
        (replace(SURE, missing=("camera",)), FIX, Status.DEGRADED, ReasonCode.NOT_SEEN),
        (replace(SURE, alarm="knocked"), FIX, Status.DEGRADED, ReasonCode.CALIBRATION),
        (replace(SURE, angle_std=1.0), FIX, Status.INVALID, ReasonCode.TOO_UNCERTAIN),
        (SomError("a plain error"), FIX, Status.INVALID, ReasonCode.NO_ESTIMATE),
        (NoEstimate("two of them", ReasonCode.AMBIGUOUS), FIX, Status.INVALID, ReasonCode.AMBIGUOUS),
        (SURE, replace(FIX, accuracy=-1.0), Status.INVALID, ReasonCode.INVALID_INPUT),
        (SURE, replace(FIX, vehicle_id="x" * (MAX_NAME + 1)), Status.INVALID, ReasonCode.OVER_LIMIT),
    ],
)
def test_each_cause_has_its_code(answer, fix, status, codes):
    ((_, beam),) = stage_that(answer).receive(topics.POSITION, fix, ns(0))
    assert (beam.status, beam.reason_codes) == (status, codes)
    assert bool(beam.reason) == bool(codes)


def test_a_vehicle_on_another_clock_and_one_that_stops():
    stage = stage_that(SURE)
    for name in "car", "van":
        stage.receive(topics.POSITION, replace(FIX, vehicle_id=name), ns(0))
    ((_, stray),) = stage.receive(topics.POSITION, replace(FIX, vehicle_id="bus", stamp_ns=ns(9)), ns(0))
    assert stray.reason_codes == ReasonCode.CLOCK
    assert [beam.reason_codes for _, beam in stage.tick(ns(1))] == [ReasonCode.INPUT_STOPPED] * 2


def test_several_causes_hold_at_once():
    beams = predicted(soundings("car", CAR, TIMES), frames([CAR], TIMES[:5]), site=RSU_SITE)
    last = [beam for beam in beams if beam.status == Status.DEGRADED][-1]
    assert ReasonCode.NOT_SEEN | ReasonCode.SENSOR_SILENT in last.reason_codes


def test_joined_reasons_are_said_once():
    silent, late = Reason(ReasonCode.SENSOR_SILENT, "silent"), Reason(ReasonCode.CLOCK, "late")
    both = joined([silent.about("depth"), NO_REASON.about("csi"), late, late])
    assert (both.text, both.codes.words) == ("depth: silent; late", "SENSOR_SILENT CLOCK")


@pytest.mark.parametrize(("sent", "read"), [(0, ReasonCode.OTHER), (1 << 31 | 32, 1 | ReasonCode.CLOCK)])
def test_missing_and_unknown_codes_are_read_as_other(sent, read):
    fields = encode(CsiFeatures(stamp_ns=1, vehicle_id="a", status=Status.INVALID)) | {"reason_codes": sent}
    kind = "som_ros/msg/CsiFeatures"
    assert (
        decode(CsiFeatures, typestore().deserialize_cdr(serialise(kind, fields), kind)).reason_codes == read
    )


def test_the_releases_beams_have_a_code_unless_they_are_ok():
    beams = [record.message() for record in Bag(BAGS / "street-output").records([topics.BEAM])]
    assert {(beam.status != Status.OK, beam.reason_codes) for beam in beams} == {(False, 0), (True, 1)}


def test_a_message_looks_at_no_other_vehicle(monkeypatch):
    stage, looked_at = stage_that(SURE), set()
    for index in range(64):
        stage.receive(topics.POSITION, replace(FIX, vehicle_id=str(index)), ns(0))

    def spy(vehicle, attribute):
        looked_at.add(id(vehicle))
        return Slots.__getattribute__(vehicle, attribute)

    monkeypatch.setattr(Vehicle, "__getattribute__", spy)
    stage.tick(ns(0.1))
    ((_, beam),) = stage.receive(topics.POSITION, replace(FIX, vehicle_id="7", stamp_ns=ns(0.1)), ns(0.1))
    assert isinstance(beam, BeamPrediction) and len(looked_at) == 1
