import json
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import EXACT_SITE, SECOND, assert_refused, changed, copy_bag, csi, first_frames, ns
from sweep_site import passes, write_arrays

from som_ros.core import topics
from som_ros.core.files import RECORDINGS
from som_ros.core.geometry import Pose
from som_ros.core.messages import PathTruth, VehiclePosition, VehicleTruth
from som_ros.core.sensors import Cloud, ColourImage, DepthImage, Odometry, Transforms
from som_ros.core.site import Site, Source, load_site
from som_ros.dataset import fields
from som_ros.radio.codebook import Codebook
from som_ros.recording.bag import Bag, write_bag

ROOT = Path(__file__).parents[2]
POLE = np.array([0.0, 0.0, 5.0])
ARRAY = {"position": POLE.tolist(), "rpy": [0, 0, 0], "antennas": 16, "beams": 16, "carrier": 28e9}
SITE = changed(EXACT_SITE, "rsu", beam_array=ARRAY)


def antenna(step):
    """10 m from the array, where the sine is that of beam 8 + step."""
    return POLE + 10 * np.array([np.sqrt(1 - (step / 8) ** 2), step / 8, 0])


def drive(path, site=SITE, steps=4, blocked=(), late=0.0, name="car", beams=None):
    """Every input holds its step's number. The camera's clock is `late` s ahead."""
    with write_bag(path, site) as bag:
        for step in range(steps):
            at, place = {"stamp_ns": ns(step / 10), "frame": site.frame}, antenna(step % 7)
            mirror = {"points": antenna(-4)[None], "point_paths": np.zeros(1, np.int32)}
            messages = {
                topics.IMAGE + topics.COMPRESSED: ColourImage(
                    stamp_ns=ns(step / 10 + late), pixels=np.full((8, 8, 3), 10 * step, np.uint8)
                ),
                topics.POSITION: VehiclePosition(**at, vehicle_id=name, position=place),
                topics.CSI: csi(np.full((32, 8), step, np.complex64), ns(step / 10), name),
                topics.TRUTH_VEHICLES: VehicleTruth(
                    **at,
                    vehicle_ids=(name,),
                    connected=np.ones(1, np.uint8),
                    antennas=place[None],
                    velocities=np.zeros((1, 3)),
                ),
                topics.TRUTH_PATHS: PathTruth(
                    **at,
                    tx_id="rsu",
                    rx_id=name,
                    tx_position=POLE,
                    rx_position=place,
                    gains=np.array([1e-4j]),
                    delays=np.array([1e-7]),
                    dopplers=np.zeros(1),
                    **(mirror if step in blocked else {}),
                ),
            }
            for topic, message in messages.items():
                bag.write(topic, ns(step / 10), message)
            other = replace(messages[topics.CSI], vehicle_id="other", response=np.full(256, -1, np.complex64))
            bag.write(topics.CSI, ns(step / 10), other)
    return path


def lines(folder, split="train"):
    return [json.loads(line) for line in (folder / f"{split}.jsonl").read_text().splitlines()]


@pytest.fixture
def samples(som, tmp_path):
    def make(*arguments):
        status, _, err = som("dataset", *arguments, "-o", tmp_path / "out")
        assert status == 0, err
        return lines(tmp_path / "out")

    return make


def test_inputs_are_of_the_stamp_and_labels_of_the_target(samples, tmp_path):
    found, out = samples(drive(tmp_path / "bag", blocked=[3]), "--horizon", 0.2), tmp_path / "out"
    assert [(each["stamp_ns"], each["target_ns"]) for each in found] == [(ns(0), ns(0.2)), (ns(0.1), ns(0.3))]
    assert [(each["best_beam"], each["blocked"]) for each in found] == [(10, False), (4, True)]
    for step, each in enumerate(found):
        assert cv2.imread(str(out / each["camera"])).mean() == pytest.approx(10 * step, abs=1)
        assert np.array_equal(np.load(out / each["csi"])["response"], np.full((32, 8), step))
        assert each["position"][:2] == pytest.approx(antenna(step)[:2])
        assert np.sin(each["angle"]) == pytest.approx((step + 2) / 8)
        powers_db = np.load(out / each["beam_powers"])["powers_db"]
        assert powers_db.max() == pytest.approx(-80 + 10 * np.log10(16), abs=0.01)
    paths, back = np.load(out / found[1]["paths"]), antenna(-4) - antenna(3)
    assert paths["departures"][0] == pytest.approx([-np.pi / 6, 0])
    assert paths["arrivals"][0] == pytest.approx([np.arctan2(back[1], back[0]), 0])


@pytest.mark.parametrize(
    ("late", "offset", "max_age", "age"),
    [(0.01, 0, 1, -0.01), (0.04, 0, 1, 0.06), (0.04, 0, 0.05, None), (7.0, 7.0, 1, 0.0)],
)
def test_an_input_is_neither_of_the_future_nor_stale(samples, tmp_path, late, offset, max_age, age):
    bag = drive(tmp_path / "bag", changed(SITE, "rsu", clock_offsets={"camera": offset}), late=late)
    assert samples(bag, "--max-age", max_age)[-1].get("camera_age") == pytest.approx(age)


def test_a_blockage_ahead_is_unknown_where_the_trace_ends(samples, tmp_path):
    found = samples(drive(tmp_path / "bag", steps=25, blocked=[12]))
    assert [each["blockage_ahead"] for each in found] == [False] * 2 + [True] * 11 + [False] * 2 + [None] * 9


def test_an_unusable_input_is_null_and_reported(som, tmp_path):
    source = Bag(drive(tmp_path / "whole"))
    with write_bag(tmp_path / "bag", SITE) as bag:
        for record in source.records(source.types):
            is_cut = record.time_ns == ns(0.1) and "image" in record.topic
            bag.copy(record._replace(data=record.data[:40]) if is_cut else record)
    status, _, err = som("dataset", tmp_path / "bag", "-o", tmp_path / "out")
    assert (status, "left out 1 unusable" in err) == (0, True)
    assert [bool(each["camera"]) for each in lines(tmp_path / "out")] == [True, False, True]


def test_a_pole_s_frames_are_those_recorded_and_are_written_once(samples, street, tmp_path):
    bag, out = copy_bag([street], tmp_path / "bag", first_frames(2)), tmp_path / "out"
    first, *others = samples(bag.path)
    assert {each["camera"] for each in others} == {first["camera"]}
    assert len(list(out.rglob("*.jpg"))) == 1
    pixels = next(bag.read(bag.stream_of(topics.IMAGE), ColourImage)).pixels
    assert np.array_equal(cv2.imread(str(out / first["camera"]))[..., ::-1], pixels)
    metres = next(bag.read(bag.stream_of(topics.DEPTH), DepthImage)).metres
    np.testing.assert_array_equal(np.load(out / first["depth"])["metres"], metres)
    assert (first["beams_from"], first["blocked"]) == ("direction", None)
    described = json.loads((out / "dataset.json").read_text())
    assert list(first) == [name for group in described["fields"].values() for name in group]
    pole = described["runs"]["bag"]["poles"]["rsu"]
    assert pole["cameras"]["camera"]["width"] == pixels.shape[1]
    assert np.sin(pole["beam_angles"][first["best_beam"]]) == pytest.approx(
        np.sin(first["angle"]), abs=1 / 64
    )


def test_a_link_between_vehicles_has_both_clouds(samples, crossroad, tmp_path):
    bag = copy_bag([crossroad], tmp_path / "bag", first_frames(2))
    each = samples(bag.path)[0]
    for end in "tx", "rx":
        cloud = next(bag.read(f"{each[f'{end}_id']}/points", Cloud))
        assert np.array_equal(np.load(tmp_path / "out" / each[f"{end}_cloud"])["points"], cloud.points)
        assert np.linalg.norm(np.subtract(each[f"{end}_pose"][:2], each[f"{end}_position"][:2])) < 2
    assert (each["stamp_ns"], each["best_beam"]) == (each["target_ns"], None)


def test_sweeps_are_labels(som, samples, tmp_path):
    made = passes(2, 6)
    assert som("convert", "deepsense", write_arrays(tmp_path / "in", made), "-o", tmp_path / "bag")[0] == 0
    found = samples(tmp_path / "bag", "--horizon", 0)
    assert [each["best_beam"] for each in found] == [p.argmax() + 1 for one in made for p in one.powers]
    assert all(each["position"] and each["beams_from"] == "sweep" for each in found)


def test_the_folder_has_its_own_codebook(som, samples, tmp_path):
    source = write_arrays(tmp_path / "in", passes(1, 6))
    assert som("convert", "deepsense", source, "-o", tmp_path / "bag")[0] == 0
    samples(tmp_path / "bag")
    shutil.rmtree(tmp_path / "bag")
    site = load_site((tmp_path / "out").rename(tmp_path / "moved") / "runs" / "bag" / "site.yaml")
    assert Codebook.of(site.rsu.beam_array).ids.tolist() == list(range(1, 65))


def test_a_position_in_another_frame_is_placed_by_tf_static(samples, tmp_path):
    source, shift = Bag(drive(tmp_path / "plain")), np.array([100.0, -50, 0])
    link = Odometry(stamp_ns=ns(0), frame=SITE.frame, child_frame="utm", pose=Pose.from_rpy(shift, (0, 0, 0)))
    with write_bag(tmp_path / "bag", SITE) as bag:
        bag.write("tf_static", ns(0), Transforms(stamp_ns=ns(0), links=(link,)))
        for record in source.records(source.types.keys() - {topics.POSITION}):
            bag.copy(record)
        for fix in source.read(topics.POSITION, VehiclePosition):
            bag.write(topics.POSITION, fix.stamp_ns, replace(fix, frame="utm", position=fix.position - shift))
    assert samples(tmp_path / "bag")[1]["position"][:2] == pytest.approx(antenna(1)[:2])


def test_a_second_pole_has_its_own_inputs(samples, tmp_path):
    document, source = SITE.model_dump(), Bag(drive(tmp_path / "one"))
    site = Site.model_validate(document | {"other_poles": [document["rsu"] | {"name": "east"}]})
    with write_bag(tmp_path / "bag", site) as bag:
        for record in source.records(source.types.keys() - {topics.TRUTH_PATHS}):
            bag.copy(record._replace(topic="east/csi") if record.topic == topics.CSI else record)
    found = {(each["tx_id"], bool(each["csi"]), bool(each["camera"])) for each in samples(tmp_path / "bag")}
    assert found == {("rsu", False, True), ("east", True, False)}


def runs_at(folder, *site_ids):
    sites = (SITE.model_copy(update={"name": f"s{n}", "source": Source(site_id=n)}) for n in site_ids)
    return [drive(folder / f"{i}" / "run", site, steps=2, name=f"car{i}") for i, site in enumerate(sites)]


def sites_of(folder):
    return [
        sorted(each["site"] for each in lines(folder, split)) for split in ("train", "validation", "test")
    ]


def test_no_site_is_in_two_splits_and_a_reserved_one_is_only_tested(som, tmp_path):
    bags = runs_at(tmp_path, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 900)
    assert som("dataset", *bags, "-o", tmp_path / "a")[0] == 0
    assert som("dataset", *bags[::-1], "-o", tmp_path / "b")[0] == 0
    train, validation, test = sites_of(tmp_path / "a")
    assert [len(each) for each in (train, validation, test)] == [6, 2, 3]
    assert (sum(len(set(each)) for each in (train, validation, test)), test[-1]) == (6, "s900")
    assert sites_of(tmp_path / "b") == [train, validation, test]


def test_runs_of_one_site_are_parted_only_on_request(som, tmp_path):
    first, second, reserved = runs_at(tmp_path, 1, 1, 901)
    out = "-o", tmp_path / "out"
    assert_refused(som("dataset", first, "--test", second, *out), "both train and test")
    assert_refused(som("dataset", reserved, "--test", second, *out), "only to --test")
    assert_refused(som("dataset", first, first, *out), "same recording")
    assert som("dataset", first, second, "--split-by", "run", *out)[0] == 0
    assert sites_of(tmp_path / "out") == [["s1"], [], ["s1"]]


def test_bad_input_leaves_nothing(som, tmp_path):
    good, out = drive(tmp_path / "good"), ("-o", tmp_path / "new" / "out")
    blind = copy_bag([Bag(good)], tmp_path / "blind", lambda record: "truth" in record.topic)
    bare = copy_bag([Bag(good)], tmp_path / "bare", lambda record: "truth" not in record.topic)
    clash = drive(
        tmp_path / "clash", changed(SITE, "rsu", other_cameras={"angle": SITE.rsu.camera.model_dump()})
    )
    assert_refused(som("dataset", good, blind.path, *out), "both labels and an input")
    assert_refused(som("dataset", bare.path, *out), "no truth")
    assert_refused(som("dataset", clash, *out), "sensor angle")
    assert_refused(som("dataset", good, "--shares", "1,-1,1", *out), "--shares")
    assert_refused(som("dataset", good, "--horizon", "nan", *out), "--horizon")
    assert list((tmp_path / "new").iterdir()) == []


def test_every_field_is_documented():
    page = (ROOT / "docs" / "datasets.md").read_text()
    assert [name for name in (*fields.KEYS, *fields.OF_ENDS, *fields.LABELS) if f"`{name}`" not in page] == []


def test_the_example_learns_and_is_scored_with_its_own_settings(som, samples, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.chdir(ROOT)
    from learned_beams import train

    def is_kept(record):
        return record.time_ns < 1007 * SECOND and record.topic.startswith(("truth", "position"))

    bag, model = copy_bag([Bag(RECORDINGS / "junction")], tmp_path / "bag", is_kept).path, tmp_path / "m"
    samples(bag)
    train(tmp_path / "out", model, steps=100)
    scheme = "learned_beams:LearnedBeams"
    command = "eval", bag, "--scheme", scheme, "--scheme", "position", "--model", model, "--json", "--params"
    scores = json.loads(som(*command, "examples/learned_beams.params.yaml")[1])["beam"]
    assert scores[scheme]["traced_loss_db"] < min(3, scores["position"]["traced_loss_db"])

    params, own = tmp_path / "params.yaml", tmp_path / "own.yaml"
    params.write_text(f"beam_predictor: {{ros__parameters: {{scheme_settings: {own}}}}}")
    own.write_text("{least_chance: 1, temperature: 100}")
    assert json.loads(som(*command, params)[1])["beam"][scheme]["traced_coverage"] == 0
    own.write_text("temperatur: 1")
    assert_refused(som(*command, params), "own.yaml", "temperatur: unknown name")
