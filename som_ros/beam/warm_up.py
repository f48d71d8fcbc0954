"""Every kernel of the beams that follow paths, run once, so that no real message waits for one."""

from __future__ import annotations

from functools import cache

import numpy as np

from som_ros.beam.direct_level import Progress
from som_ros.beam.indirect import SurfaceBiases
from som_ros.beam.line_of_sight import LosFilter
from som_ros.beam.link_power import LinkPower
from som_ros.beam.snapshot import Snapshot
from som_ros.beam.street import Street
from som_ros.beam.traffic import traffic_of, with_neighbours
from som_ros.core.messages import Tracks
from som_ros.radio.codebook import Codebook
from som_ros.radio.patterns import patterns_of
from som_ros.world.tracker.dynamics import DYNAMICS, dynamics_of
from som_ros.world.tracker.tracker import Tracker
from som_ros.world.tracker.warm_up import made_up_site
from som_ros.world.warm_up import compile_scene, made_up_scans


@cache
def compile_paths() -> None:
    """On a car behind a bus, with another bus beside them."""
    compile_scene()
    site = made_up_site()
    tracker, array = Tracker(site), site.need_rsu().beam_array
    street = Street(tracker.installation, array.carrier)
    street.survey("", made_up_scans()[0])
    tracks = Tracks(
        stamp_ns=0,
        ids=np.arange(3),
        vehicle_ids=("car", "", ""),
        cuboids=np.array([[30, 0, 0.75, 4, 2, 1.5, 0], [20, 0, 2, 9, 2.5, 4, 0], [15, 9, 2, 12, 2.5, 4, 0]]),
        velocities=np.ones((3, 3)),
        yaw_rates=np.zeros(3),
        covariances=np.ones((3, 3)),
        antennas=np.array([[30, 0, 1.6], [np.nan] * 3, [np.nan] * 3]),
        unseen=np.zeros(3),
    )
    dynamics_of(tracker.bank, np.zeros(0, np.int64), 0.0)
    traffic = traffic_of(tracks, np.zeros(3, DYNAMICS), street.placing())
    traffic = with_neighbours(traffic, tracks, 0.0, tracker.road.terrain, street.placing())
    snapshot = Snapshot(street, traffic, 0, 0, (np.array(array.position), np.eye(3)))
    los = LosFilter().forecast(0.0, snapshot.shadows("car"), 0.0, 30.0, 1.0)
    power, direct = LinkPower(patterns_of(array, Codebook.of(array)), SurfaceBiases()), np.zeros(2)
    power.indirect.update(0.0, direct, snapshot.departures("car"), np.zeros((0, 4)))
    columns = power.expect(Progress(0.0, 0.0), los, direct, (1.0, 1.0)).columns
    power.report(Progress(0.0, 0.0), los, direct, columns, np.zeros(len(columns)), absolute=True)
