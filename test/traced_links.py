"""Poles, vehicles and paths whose beams' gains can be worked out by hand."""

import numpy as np
from helpers import ns

from som_ros.beam.truth import Course
from som_ros.core.messages import BeamPrediction, PathTruth
from som_ros.core.site import BeamArray

# Two antennas half a wavelength apart, and beam b at the sine s = b / 4 - 1. A path that leaves at the sine
# u has the gain 2 |a|^2 cos^2(pi (u - s) / 2). From broadside, beam 4 has all of it, 3 and 5 have 0.854,
# 2 and 6 have half, and 1 and 7 have 0.146. The noise is -174 + 80 + 4 = -90 dBm, or 1e-10 of the power sent.
PAIR = BeamArray(
    position=(0, 0, 0),
    rpy=(0, 0, 0),
    antennas=2,
    beams=8,
    carrier=28e9,
    transmit_power=10,
    bandwidth=1e8,
    noise_figure=4,
)
AHEAD = (20.0, 0.0, 0.0)


def link(frame, *, blocked=False, snr=14.0, place=AHEAD, name="car"):
    """One path, with this SNR on its best beam: straight or, if blocked, by a wall at the sine 0.5."""
    walls = np.array([[3**0.5, 1, 0]] if blocked else np.zeros((0, 3)))
    return PathTruth(
        stamp_ns=ns(frame / 10),
        tx_id="rsu",
        rx_id=name,
        tx_position=np.zeros(3),
        rx_position=np.array(place, float),
        gains=np.sqrt([snr * 1e-10 / 2]),
        delays=np.array([1e-7]),
        points=walls,
        point_paths=np.zeros(len(walls), int),
        point_types=np.ones(len(walls)),
    )


def standing(place=AHEAD, first=-3, connected=True, kind=""):
    """By default, long enough there to be scored from frame 0."""
    stamps_ns = np.array([ns(frame / 10) for frame in range(first, 100)])
    antennas = np.tile(np.array(place, float), (len(stamps_ns), 1))
    return Course(stamps_ns, antennas, 0 * antennas, connected, kind)


def beam(*ids, target=0.0, horizon=0.1, **fields):
    return BeamPrediction(
        stamp_ns=ns(target - horizon),
        target_ns=ns(target),
        vehicle_id="car",
        beams=np.array(ids, int),
        **fields,
    )
