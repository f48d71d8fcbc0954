"""A site learned from its sweeps alone, and scored by held-out passes."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_refused, beams_in, changed, copy_bag
from sweep_site import passes, write_native

from som_ros.beam.fixes import Fix, Whereabouts
from som_ros.beam.offset import quantiles
from som_ros.beam.sweeps import Sweeps
from som_ros.cli.main import main
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geodesy import place_of
from som_ros.core.messages import BeamReport, CameraFeatures, Event, Status, VehiclePosition
from som_ros.evaluate import folds
from som_ros.evaluate.sweep_scores import summarise_swept, swept_slots
from som_ros.graph.pipeline import Pipeline
from som_ros.recording.bag import Bag
from som_ros.recording.impairments import Impairment, without
from som_ros.recording.replay import front_end_events, graph_for
from som_ros.recording.sweeps import read_sweeps

pytest.importorskip("onnx")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A bag of new passes, and a model of their site that was learned from others."""
    folder = tmp_path_factory.mktemp("site")
    for seed, name in enumerate(["training", "new"]):
        write_native(folder / f"{name}-files", passes(12 - 6 * seed, 24, seed=seed))
        assert main(["convert", "deepsense", str(folder / f"{name}-files"), "-o", str(folder / name)]) == 0
    assert main(["train", "beam", str(folder / "training"), "-o", str(folder / "site.onnx")]) == 0
    return Bag(folder / "new", folder / "training/site.yaml"), folder / "site.onnx"


def run(site):
    bag, model = site
    nodes = graph_for(bag, {}, model=model)
    return bag, nodes[-1], front_end_events(bag, nodes, Impairment()), read_sweeps(bag)


def scores(site, absent=(), probes=0):
    bag, node, events, sweeps = run(site)
    return summarise_swept(swept_slots(bag.site, node, without(events, absent), sweeps, probes))


def test_each_further_input_brings_the_beam_nearer(site, som):
    bag, _ = site
    nominal = json.loads(som("eval", bag.path, "--json")[1])["beam"]["default"]
    position, boxes, probed = scores(site, ["camera"]), scores(site), scores(site, ["camera"], 3)
    assert (position["coverage"], boxes["coverage"], probed["coverage"]) == (1, 1, 1)
    assert position["power_loss_db"] < nominal["power_loss_db"] / 2  # It has learned the crooked mount.
    assert boxes["top1"] > max(0.8, position["top1"] + 0.3)
    assert probed["power_loss_db"] < position["power_loss_db"] / 5


def test_reports_and_not_just_three_tries_are_what_helps(site):
    bag, node, events, sweeps = run(site)
    events = without(events, ["camera"])
    blind, told = (swept_slots(bag.site, node, events, sweeps, probes) for probes in (0, 3))
    assert np.mean(told["rank"] == 1) > np.mean(blind["rank"] <= 3) + 0.15


def test_the_predictor_sees_no_sweep_but_its_own_probes_and_nothing_later(site, monkeypatch):
    bag, node, events, sweeps = run(site)
    heard, receive = [], node.stage.receive
    monkeypatch.setattr(node.stage, "receive", lambda *given: heard.append(given[2]) or receive(*given))
    leaks = [Event(topics.REPORT, r.stamp_ns - 1, r) for r in bag.read(topics.TRUTH_SWEEPS, BeamReport)]
    leaking = sorted(events + leaks, key=lambda event: event.time_ns)
    swept_slots(bag.site, node, leaking, sweeps, 0)
    assert {type(message) for message in heard} == {VehiclePosition, CameraFeatures}
    whole = swept_slots(bag.site, node, leaking, sweeps, 3)
    assert {len(message.beams) for message in heard if isinstance(message, BeamReport)} == {3}
    past = [event for event in events if event.time_ns <= sweeps[9].stamp_ns]
    np.testing.assert_equal(swept_slots(bag.site, node, past, sweeps[:10], 3), whole[:10])


def test_no_fold_learns_from_a_pass_that_it_scores(site, som, monkeypatch):
    from som_ros.learn import site_fit

    learned, scored, learn, score = [], [], site_fit.learn_site, folds.swept_slots
    monkeypatch.setattr(
        site_fit, "learn_site", lambda *a: learned.append({e.sweep.vehicle_id for e in a[1]}) or learn(*a)
    )
    monkeypatch.setattr(
        folds, "swept_slots", lambda *a: scored.append({s.vehicle_id for s in a[3]}) or score(*a)
    )
    out = som("eval", site[0].path, "--folds", 2, "--without", "camera", "--json")[1]
    assert json.loads(out)["beam"]["default"]["samples"] == 6 * 24
    assert learned == scored[::-1] == [{"pass2", "pass4", "pass6"}, {"pass1", "pass3", "pass5"}]


def test_of_several_boxes_the_vehicles_own_is_taken(site):
    bag, node, events, sweeps = run(site)

    def crowded(seen):
        boxes = np.vstack([(seen.boxes + [400, 0, 400, 0]) % 880 * [1, 1, 0, 1], seen.boxes])
        boxes[0, 2] = boxes[0, 0] + 80
        return replace(seen, boxes=boxes, scores=np.ones(2), angles=np.zeros((2, 3)))

    events = [
        e._replace(message=crowded(e.message)) if e.topic == topics.CAMERA_FEATURES else e for e in events
    ]
    assert summarise_swept(swept_slots(bag.site, node, events, sweeps, 0))["top1"] == scores(site)["top1"]


def moment(site):
    """A new scheme, a frame from the middle of a pass, and the fix of that time."""
    bag, model = site
    frame = list(bag.read(topics.CAMERA_FEATURES, CameraFeatures))[12]
    (fix,) = (fix for fix in bag.read(topics.POSITION, VehiclePosition) if fix.stamp_ns == frame.stamp_ns)
    return Sweeps(bag.site, model), frame, Fix(fix.stamp_ns, place_of(fix, bag.site), 0.0)


def boxed(scheme, names, stamp_ns):
    return [name for name in names if not scheme.predict(name, stamp_ns, stamp_ns).missing]


@pytest.mark.parametrize(("gap", "owners"), [(0.0, []), (2.5, ["seen"])])
def test_two_vehicles_never_take_one_box(site, gap, owners):
    scheme, frame, fix = moment(site)
    hidden = fix._replace(place=fix.place + [0, gap])
    scheme.locate("hidden", hidden)
    scheme.observe(frame)
    assert boxed(scheme, ["hidden"], fix.stamp_ns) == ["hidden"]  # Alone, it would.
    scheme.forget("hidden")
    scheme.locate("seen", fix)
    assert boxed(scheme, ["seen"], fix.stamp_ns) == ["seen"]  # The box is free again, for a late position.

    scheme = moment(site)[0]
    scheme.locate("hidden", hidden)
    scheme.locate("seen", fix)
    scheme.observe(frame)
    assert boxed(scheme, ["hidden", "seen"], fix.stamp_ns) == owners


def test_a_prediction_changes_nothing(site):
    scheme, frame, fix = moment(site)
    for name in "probed", "silent":
        scheme.locate(name, fix._replace(place=fix.place + [0, 5 * (name == "silent")]))
    scheme.observe(frame)
    beams = scheme.predict("probed", fix.stamp_ns, fix.stamp_ns).ranking[0][:3]
    scheme.report(
        BeamReport(stamp_ns=fix.stamp_ns, vehicle_id="probed", beams=beams, powers_db=-np.arange(3.0))
    )
    before = pickle.dumps(vars(scheme))
    assert boxed(scheme, ["silent", "probed"], fix.stamp_ns + 10**8) == ["probed"]
    with pytest.raises(SomError, match="no position"):
        scheme.predict("unknown", fix.stamp_ns, fix.stamp_ns)
    assert pickle.dumps(vars(scheme)) == before


def test_a_vehicle_off_the_learned_road_gets_no_beam(site):
    bag, node, events, _ = run(site)
    away = [
        e._replace(message=replace(e.message, longitude=e.message.longitude + 5e-4))
        for e in without(events, ["camera"])
    ]
    beams = beams_in(Pipeline(bag.site, [node]).run(away[:5]))
    assert {(beam.status, "far from" in beam.reason) for beam in beams} == {(Status.INVALID, True)}


def test_another_array_is_refused(site):
    bag, node, _, _ = run(site)
    array = bag.site.rsu.beam_array.model_dump() | {"rpy": (0, 0, 1)}
    with pytest.raises(SomError, match="beam_array"):
        node.runner(changed(bag.site, "rsu", beam_array=array))


def test_too_little_to_learn_from_is_said(site, som, street, tmp_path):
    first = next(site[0].records([topics.POSITION])).time_ns
    short = copy_bag([site[0]], tmp_path / "short", lambda record: record.time_ns < first + 2e9)
    assert_refused(som("train", "beam", short.path, "-o", tmp_path / "model.onnx"), "3 passes")
    assert_refused(som("eval", short.path, "--folds", 5), "1 passes")
    assert_refused(som("eval", street.path, "--probes", 3), "no beam sweeps")


def test_a_lone_box_that_is_another_vehicles_gives_no_confident_wrong_beam(site):
    bag, node, events, sweeps = run(site)
    events = [
        e._replace(message=replace(e.message, boxes=e.message.boxes + [110, 0, 110, 0]))
        if e.topic == topics.CAMERA_FEATURES
        else e
        for e in events
    ]
    slots = swept_slots(bag.site, node, events, sweeps, 0)
    assert summarise_swept(slots)["probes_success"] > 0.9
    assert (
        scores(site, ["camera"])["power_loss_db"]
        > summarise_swept(swept_slots(bag.site, node, events, sweeps, 3))["power_loss_db"]
    )


def test_the_road_runs_as_the_vehicles_do_though_its_lanes_are_seen_over_different_stretches():
    from som_ros.learn.site_fit import _road

    lanes = [(x, 10, 9) for x in range(-30, 0)] + [(x, 16, -9) for x in range(30)]
    seen = [Whereabouts(np.array([x, y], float), np.array([speed, 0.0]), 1.0) for x, y, speed in lanes]
    road = _road(seen, np.array([30 * np.arctan2(x, y) for x, y, _ in lanes]), np.zeros(2))
    assert road.axes[:, 0] == pytest.approx([0, 1])


def drive(count, seed, lag=0.0, bias=0.0):
    """Passes through a sector of 20 m and 40 beams, as a GPS that lags by s and is off by m has them."""
    from som_ros.learn.gaussian_process import Samples

    rng, true, rows = np.random.default_rng(seed), np.linspace(-10, 10, 21), []
    for speed, offset in zip(rng.uniform(8, 16, count), rng.normal(0, bias, count), strict=True):
        along = true - lag * speed + offset
        rows.append(np.column_stack([0 * true, along, along / 15, 0 * true + speed, 0 * true + 1]))
    places = np.tile(2 * true + 20, count) + rng.uniform(0, 0.5, 21 * count)
    return Samples(np.vstack(rows), places, np.repeat(np.arange(count), 21), np.arange(21 * count) / 10)


def neighbours_of(samples, rival=1e-3):
    from som_ros.learn.neighbours import fit_neighbours

    return fit_neighbours(samples, np.full(len(samples.places), rival))


GRID = np.arange(42 * 8) / 8


def test_neighbours_take_a_lag_out_of_the_fixes():
    neighbours, new = neighbours_of(drive(20, 0, lag=1.5, bias=0.1)), drive(10, 1, lag=1.5, bias=0.1)
    found = [GRID[neighbours.belief(row, GRID).argmax()] for row in new.rows]
    assert np.median(np.abs(found - new.places)) < 1  # Unheeded, the lag would leave 6 beams.


def test_under_a_gps_that_errs_by_half_the_sector_the_belief_is_wide_and_stays_inside_it():
    neighbours, new = neighbours_of(drive(40, 0, bias=10)), drive(30, 1, bias=10)
    low, high = np.transpose([quantiles(neighbours.belief(r, GRID), GRID, [0.025, 0.975]) for r in new.rows])
    assert np.mean((low < new.places) & (new.places < high)) > 0.8
    assert neighbours.belief(np.array([0, 30, 2, 12, 1]), GRID).argmax() > 0.75 * len(GRID)


def test_neighbours_get_the_share_that_they_earn_on_passes_left_out():
    samples = drive(12, 0, bias=3)  # Within its own pass a sweep could be foreseen to 0.2 beams.
    assert (neighbours_of(samples, rival=0.3).share, neighbours_of(samples).share) == (0, 0.9)
