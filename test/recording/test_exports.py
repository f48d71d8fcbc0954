import csv

import numpy as np
import pytest
from helpers import RSU_SITE, V2X_SITE, assert_refused, copy_bag, first_frames, ns

from som_ros.core import topics
from som_ros.core.messages import BeamPrediction, ChannelPaths, Scatterers, Status, Tracks
from som_ros.core.site import Site
from som_ros.radio.response import frequency_response
from som_ros.recording.bag import write_bag

LONG_ID = 2**62 + 1  # A double cannot hold it.


def bag_of(path, site, *events):
    with write_bag(path, site) as bag:
        for index, (topic, message) in enumerate(events):
            bag.write(topic, ns(index), message)
    return path


@pytest.fixture
def table(som, tmp_path):
    def export(bag, name, *options):
        status, _, err = som("export", bag, "-o", tmp_path / name, *options)
        assert status == 0, err
        with (tmp_path / name).open(newline="", encoding="utf-8") as stream:
            return list(csv.DictReader(stream))

    return export


def beam(name, **fields):
    return BeamPrediction(stamp_ns=ns(0), target_ns=ns(0.1), vehicle_id=name, **fields)


def test_ids_stay_text(table, tmp_path):
    risky = ["007", "1e5", "=1+1", "+1", "-1", "@a", "\t=1", " 1", "'a", "MARCH1", "Sep-2", "TRUE", "NA", "٣"]
    plain = ["car0", 'a,"b"\n=1', "marker1", "bus_é"]
    events = [(topics.BEAM, beam(name, status=Status.INVALID, reason=name)) for name in risky + plain]
    rows = table(bag_of(tmp_path / "bag", RSU_SITE, *events), "beams.csv")
    assert [row["vehicle_id"] for row in rows] == [f"'{name}" for name in risky] + plain
    assert [row["reason"] for row in rows] == [row["vehicle_id"] for row in rows]
    assert {(row["status"], row["beam"], row["angle"], row["blocker_id"]) for row in rows} == {
        ("INVALID", "", "", "")
    }


def test_every_pole_s_beams_are_exported_exactly(table, tmp_path):
    document = RSU_SITE.model_dump()
    site = Site.model_validate(document | {"other_poles": [document["rsu"] | {"name": "east"}]})
    sent = beam(
        "car", angle=-1 / 3, beams=np.array([7, 3]), probabilities=np.array([0.7, 0.3]), blocker_id=12
    )
    rows = table(
        bag_of(tmp_path / "bag", site, (topics.BEAM, sent), (f"east/{topics.BEAM}", sent)), "beams.csv"
    )
    assert [row["pole"] for row in rows] == ["rsu", "east"]
    assert [rows[0][key] for key in ("beam", "beams", "probability", "blocker_id")] == [
        "7",
        "'7 3",
        "0.7",
        "'12",
    ]
    assert (float(rows[0]["angle"]), int(rows[0]["target_ns"])) == (-1 / 3, ns(0.1))


def test_a_scatterer_comes_with_its_own_cluster(table, tmp_path):
    link = {"stamp_ns": ns(0), "tx_id": "a", "rx_id": "b"}
    found = Scatterers(
        **link,
        cluster_ids=np.array([5, LONG_ID]),
        cuboids=np.arange(14.0).reshape(2, 7),
        velocities=np.arange(6.0).reshape(2, 3),
        dynamic=np.array([0, 1], np.uint8),
        ids=np.array([LONG_ID + 2]),
        positions=np.array([[1.0, 2.0, 3.0]]),
        owners=np.array([LONG_ID]),
    )
    lost = Scatterers(**link, status=Status.INVALID, reason="no scan")
    bag = bag_of(tmp_path / "bag", V2X_SITE, (topics.SCATTERERS, found), (topics.SCATTERERS, lost))
    first, second = table(bag, "out.csv", "--table", "scatterers")
    assert (first["scatterer_id"], first["cluster_id"]) == (f"'{LONG_ID + 2}", f"'{LONG_ID}")
    assert [float(first[key]) for key in ("y", "dynamic", "cluster_length", "cluster_vz")] == [2, 1, 10, 5]
    assert (second["reason"], second["scatterer_id"], second["x"]) == ("no scan", "", "")


def test_a_bag_without_tracks_is_replayed(table, street, tmp_path):
    bag = copy_bag([street], tmp_path / "bag", first_frames(5))
    rows = table(bag.path, "street-tracks.csv", "--scheme", "geometric")
    assert any(row["vehicle_id"].startswith("car") for row in rows)
    assert all(row["track_id"][0] == "'" and 1 < float(row["length"]) < 20 for row in rows)


def test_bad_requests_leave_no_file(som, tmp_path):
    ragged = Tracks(stamp_ns=ns(0), ids=np.array([1]))
    bag, out = bag_of(tmp_path / "ragged", RSU_SITE, (topics.TRACKS, ragged)), tmp_path / "out"
    empty = bag_of(tmp_path / "empty", RSU_SITE, (topics.TRACKS, Tracks(stamp_ns=ns(0))))
    assert_refused(som("export", bag, "-o", out / "tracks.csv"), "different lengths")
    assert_refused(som("export", empty, "-o", out / "tracks.csv"), "no tracks")
    assert_refused(som("export", bag, "-o", out / "scatterers.csv"), "no v2x")
    assert_refused(som("export", bag, "-o", out / "a.csv", "--table", "beam"), "--table beams")
    assert_refused(som("export", bag, "-o", out / "a.npz", "--table", "beams"), ".csv")
    assert_refused(som("export", bag, "-o", out / "beams.csv", "--int8"), "detector")
    assert list(out.iterdir()) == []


def test_sionna_turns_exported_paths_into_our_frequency_response(som, tmp_path):
    sionna = pytest.importorskip(
        "sionna.phy.channel", reason="Sionna PHY is not installed: pip install sionna"
    )
    import torch

    rng = np.random.default_rng(0)
    channels = [
        ChannelPaths(
            stamp_ns=ns(0),
            tx_id="a",
            rx_id="b",
            carrier=28e9,
            kinds=np.zeros(count, np.uint8),
            ids=np.arange(count),
            gains=1e-5 * (rng.normal(size=count) + 1j * rng.normal(size=count)),
            delays=rng.uniform(30e-9, 600e-9, count),
            departures=np.zeros((count, 2)),
            arrivals=np.zeros((count, 2)),
            dopplers=np.zeros(count),
        )
        for count in (1, 20, 0)
    ]
    bag = bag_of(tmp_path / "bag", V2X_SITE, *((topics.PATHS, channel) for channel in channels))
    assert som("export", bag, "-o", tmp_path / "paths.npz")[0] == 0
    stored, offsets = np.load(tmp_path / "paths.npz"), sionna.subcarrier_frequencies(1024, 480e3)
    theirs = sionna.cir_to_ofdm_channel(
        offsets, torch.from_numpy(stored["a"]), torch.from_numpy(stored["tau"])
    )
    assert theirs.shape == (3, 1, 1, 1, 1, 1, 1024)
    for channel, response in zip(channels, theirs.cpu().numpy().reshape(3, -1), strict=True):
        ours = frequency_response(channel, offsets.cpu().numpy())
        assert np.linalg.norm(response - ours) <= 1e-3 * np.linalg.norm(ours)  # Sionna's is in float32.
