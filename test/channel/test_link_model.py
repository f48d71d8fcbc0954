"""What the stage makes of a scheme's rays, with and without the scheme's own keys, shifts and doubts."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import V2X_SITE, box, changed, channels, of_type, scan, wall
from scipy.constants import speed_of_light

from som_ros.channel.scheme import ChannelScheme, Propagation, Rays, Route
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.messages import ChannelPaths, LidarFeatures, PathKind, Scatterers, Status
from som_ros.core.reasons import Reason, ReasonCode
from som_ros.graph.channel_stage import ChannelSettings, ChannelStage
from som_ros.recording.replay import graph_for, replay

SITE = changed(V2X_SITE, "v2x", links=[("a", "b")])
TX, RX = (-12, 0, 2), (12, 0, 2)
WAVELENGTH = speed_of_light / SITE.v2x.carrier


def echoes(link, places, clusters=None, **fields):
    """One ray by way of each place, each weaker than the last."""
    points, count = np.repeat(np.array(places, float)[:, None], 2, axis=1), len(places)
    clusters = np.repeat(np.full(count, -1) if clusters is None else clusters, 2).reshape(-1, 2)
    rays = Rays(
        np.full(count, Route.SPECULAR), points, link.lengths(points), 0.5 ** np.arange(count), clusters
    )
    return Propagation(rays, **fields)


def answers(propagate, steps=1, points=lambda time: box((0, 9)), site=SITE, settings=None, **fields):
    """The two messages of each step, 0.1 s apart, from a scheme that is a function of link and step."""
    counted = iter(range(steps))

    class Scheme(ChannelScheme):
        def propagate(self, link):
            return propagate(link, next(counted))

    stage, found = ChannelStage(site, settings or ChannelSettings(), Scheme), []
    for time in np.arange(steps) / 10:
        for item in scan("a", TX, points(time), time, **fields), scan("b", RX, points(time), time):
            found += [message for _, message in stage.receive(topics.LIDAR_FEATURES, item, item.stamp_ns)]
    return list(zip(found[::2], found[1::2], strict=True))


def test_a_scheme_that_gives_only_rays_has_the_rest_worked_out():
    def propagate(link, step):
        return echoes(link, [(0, 9, 2), (0, -5, 2)], [0, -1])

    *_, (_, before), (scatterers, paths) = answers(
        propagate, 4, lambda time: box((0, 9 + 4 * time), (1.8, 4.5, 1.5)), velocity=(2, 0, 0)
    )
    assert (paths.status, paths.reason) == (Status.OK, "")
    assert np.isnan([paths.los_probability, paths.gain_std_db]).all()
    assert paths.kinds.tolist() == [PathKind.DYNAMIC, PathKind.STATIC]
    assert paths.objects.tolist() == [scatterers.cluster_ids[0], -1]
    assert paths.ids.tolist() == before.ids.tolist() == [0, 1]
    # The transmitter closes in on both points, and the first one draws away from both ends.
    assert (speed := scatterers.velocities[0, 1]) == pytest.approx(4, abs=0.2)
    assert paths.dopplers * WAVELENGTH == pytest.approx([2 * 12 / 15 - 2 * speed * 9 / 15, 2 * 12 / 13])
    assert paths.departures[0] == pytest.approx([np.arctan2(9, 12), 0])
    assert paths.arrivals[1] == pytest.approx([np.arctan2(-5, -12), 0])


def test_a_schemes_own_figures_replace_those_from_the_clusters():
    antennas = np.array([[-12.0, 9, 2], [0, -3, 14]])
    given = {"antennas": antennas, "dopplers": np.array([7.0, -40]), "moving": np.array([False, True])}

    def propagate(link, step):
        found = echoes(link, [(0, -5, 2), (0, 9, 2)], los_probability=0.3, gain_std_db=4.0, **given)
        return replace(found, rays=found.rays._replace(amplitudes=np.array([0.1, 1])))

    ((scatterers, paths),) = answers(propagate)
    assert (paths.los_probability, paths.gain_std_db) == (0.3, 4)
    for message in scatterers, paths:
        assert [message.tx_position.tolist(), message.rx_position.tolist()] == antennas.tolist()
    assert paths.departures[0] == pytest.approx([0, 0])
    assert paths.arrivals[0] == pytest.approx([np.pi / 2, -np.pi / 4])
    assert paths.dopplers.tolist() == [-40, 7]
    assert paths.kinds.tolist() == [PathKind.DYNAMIC, PathKind.STATIC]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [({}, "unseen"), ({"status": Status.DEGRADED, "reason": "dirty"}, "a: dirty; unseen")],
)
def test_a_doubt_degrades_both_messages(fields, reason):
    (both,) = answers(
        lambda link, _: echoes(link, [(0, 9, 2)], reason=Reason(ReasonCode.NOT_SEEN, "unseen")), **fields
    )
    assert [(message.status, message.reason) for message in both] == [(Status.DEGRADED, reason)] * 2


def test_ids_follow_keys_wherever_the_rays_go():
    keys = [[-(2**62), 5, 5], [5, 2**62, -(2**62), 5], [2**62, 9]]

    def propagate(link, step):
        return echoes(link, [(0, 9 + 30 * step, 2)] * len(keys[step]), keys=np.array(keys[step]))

    assert [paths.ids.tolist() for _, paths in answers(propagate, 3)] == [[0, 1, 2], [1, 3, 0, 2], [3, 4]]
    apart = answers(propagate, 3, site=changed(SITE, "v2x", independent_scans=True))
    assert np.concatenate([paths.ids for _, paths in apart]).tolist() == list(range(9))


@pytest.mark.parametrize("keys", [None, np.array([8])])
def test_a_living_paths_phase_follows_its_doppler_across_a_refusal(keys):
    def propagate(link, step):
        if step == 2:
            raise SomError("not now")
        return echoes(link, [(0, 9 + 0.013 * step, 2)], keys=keys, dopplers=np.array([31.0 + step]))

    first, second, refused, last = (paths for _, paths in answers(propagate, 4))
    assert refused.status == Status.INVALID
    assert first.gains == pytest.approx(np.exp(-2j * np.pi * 30 / WAVELENGTH))
    assert second.gains / first.gains == pytest.approx(np.exp(2j * np.pi * 31.5 * 0.1))
    assert last.gains / second.gains == pytest.approx(np.exp(2j * np.pi * 33 * 0.2))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"places": [(0, np.nan, 2)]}, "not finite"),
        ({"dopplers": np.array([np.inf])}, "not finite"),
        ({"antennas": np.full((2, 3), np.nan)}, "not finite"),
        ({"keys": np.arange(2)}, "keys of shape (2,) for 1 rays"),
        ({"clusters": [1]}, "on cluster 1, of 1"),
    ],
)
def test_rays_that_make_no_sense_give_an_invalid_channel(fields, cause):
    ((_, paths),) = answers(lambda link, _: echoes(link, **{"places": [(0, 9, 2)]} | fields))
    assert paths.status == Status.INVALID
    assert cause in paths.reason


def test_the_scheme_is_told_of_rain():
    def propagate(link, step):
        return echoes(link, [(0, 9, 2)], gain_std_db=link.rain_rate)

    assert answers(propagate, settings=ChannelSettings(rain_rate=25))[0][1].gain_std_db == 25


def test_the_network_changes_the_counts_and_no_path(crossroad):
    both = [
        [event.message for event in replay(crossroad, graph_for(crossroad, {}, scheme))]
        for scheme in ("default", "mirrors")
    ]
    ours, plain = (np.array([len(s.positions) for s in of_type(messages, Scatterers)]) for messages in both)
    assert np.mean(ours != plain) > 0.8
    np.testing.assert_equal(*([vars(p) for p in of_type(messages, ChannelPaths)] for messages in both))


def test_among_surroundings_unlike_those_that_it_learned_the_counts_are_those_of_mirrors():
    points = np.vstack([wall((-20, 10), (20, 10), 6), box((0, -4), (11, 2.5, 3))])
    scans = [scan("a", TX, points), scan("b", RX, points)]
    ((ours, _),), ((plain, _),) = channels(scans), channels(scans, "mirrors")
    assert len(ours.positions) > 1
    np.testing.assert_equal(vars(ours), vars(plain))


_COUNT_KERNELS = """
import gc, pickle, sys
from numba.core.dispatcher import Dispatcher
from som_ros.graph.channel_stage import ChannelSettings, ChannelStage

def compiled():
    kernels = [kernel for kernel in gc.get_objects() if isinstance(kernel, Dispatcher)]
    return {(kernel.py_func, signature) for kernel in kernels for signature in kernel.signatures}

site, scans = pickle.load(sys.stdin.buffer)
stage = ChannelStage(site, ChannelSettings(scheme=sys.argv[1], horizon=0.3 * (sys.argv[1] == "mirrors")))
before = compiled()
for scan in scans:
    for values in vars(scan).values():
        if hasattr(values, "flags"):
            values.flags.writeable = False
sent = [out for scan in scans for out in stage.receive("lidar/features", scan, scan.stamp_ns)]
assert before and sum(len(getattr(message, "gains", ())) > 0 for _, message in sent) > 10
assert compiled() == before, compiled() - before
"""


@pytest.fixture(scope="module")
def awkward_scans(crossroad):
    """The bundled ones, and then some with one voxel, none, and no ground."""
    front_ends = [node for node in graph_for(crossroad, {}) if node.is_frontend]
    scans = [
        event.message for event in replay(crossroad, front_ends) if isinstance(event.message, LidarFeatures)
    ]
    for index in range(12, len(scans)):
        scans[index] = replace(scans[index], voxels=scans[index].voxels[: (9, 1, 0, 0, 0)[index // 4 - 3]])
    scans[-8:] = [
        replace(scan, ground=np.full(3, np.nan)) if i % 2 else scan for i, scan in enumerate(scans[-8:])
    ]
    return pickle.dumps((crossroad.site, scans))


@pytest.mark.parametrize("scheme", ["default", "mirrors", "random", "one_bounce:OneBounce"])
def test_nothing_compiles_once_the_stage_is_made(awkward_scans, scheme):
    """`mirrors` is given a horizon."""
    root = Path(__file__).parents[2]
    path = os.pathsep.join([str(root), str(root / "examples"), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-c", _COUNT_KERNELS, scheme]
    done = subprocess.run(
        command, input=awkward_scans, capture_output=True, env=os.environ | {"PYTHONPATH": path}
    )
    assert done.returncode == 0, done.stderr.decode()
