"""The filters' Jacobians against finite differences, and the two-stage filter against one joint filter."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from traffic import TAPE

from som_ros.world.tracker.antennas import antenna_gradient, antenna_of, component
from som_ros.world.tracker.kalman import restart
from som_ros.world.tracker.motion import clear, moved, transition
from som_ros.world.tracker.state import HYPOTHESIS, MOTION_STATES, STATES, X, Y
from som_ros.world.tracker.tracker import Tracker
from som_ros.world.tracker.update import CLOCK, SHIFT, TURN, Innovation, correct, state_at, variance_of

MEAN = np.array([6, 15, 7, 3, -1.5, 0.4, 0.3, 0, 4.5, 1.8, 1.5, -0.6, 0.3, 0.1, 0, 0, 0.0])


def tracker_with(*deviations):
    """Rows at MEAN, whose only uncertainty is one of these in x and y."""
    tracker = Tracker(TAPE)
    rows = tracker.filters.free_rows(len(deviations)).tolist()
    for row, deviation in zip(rows, deviations, strict=True):
        clear(tracker.bank, row, HYPOTHESIS, 0.0)
        for state, value in enumerate(MEAN):
            restart(tracker.bank, row, state, value, deviation * (state in (X, Y)))
    return tracker, rows


@pytest.mark.parametrize("step", [0.1, -0.1])
def test_the_transition_is_the_motions_jacobian(step):
    nudged = [moved(MEAN + 1e-6 * unit, step) - moved(MEAN, step) for unit in np.eye(STATES)[:MOTION_STATES]]
    expected = np.transpose(nudged)[:MOTION_STATES] / 1e-6
    expected[2:4, 5] = expected[:2, 5] = 0  # The acceleration's turn with the heading is left out.
    assert transition(MEAN, step) == pytest.approx(expected, abs=0.04)


def test_a_sines_gradient_is_right():
    tracker, (row,) = tracker_with(0)
    state, array = state_at(tracker.bank, row, 0.0), tracker.installation.observer("csi")
    sine, gradient = component(state, array, 1)
    nudged = [component(state + 1e-6 * unit, array, 1)[0] - sine for unit in np.eye(len(state))[:STATES]]
    assert gradient == pytest.approx(np.divide(nudged, 1e-6), abs=1e-6)


@pytest.mark.parametrize("parameter", range(CLOCK + 1))
def test_a_wrong_mount_or_clock_moves_a_sine_as_the_filter_takes_it_to(parameter):
    tracker, (row,) = tracker_with(0)
    bank, array, change = (
        tracker.bank,
        tracker.installation.observer("csi"),
        1e-6 * np.eye(CLOCK + 1)[parameter],
    )
    bank.parameter_covariance[:], bank.facts["has_heading"][row] = 0, 1
    bank.parameter_covariance[array.columns[parameter], array.columns[parameter]] = 1
    state = state_at(bank, row, 0.0)
    sine, gradient = component(state, array, 1)
    axes = Rotation.from_rotvec(change[TURN:CLOCK]).as_matrix() @ array.axes
    other = array._replace(origin=array.origin + change[SHIFT:TURN], axes=axes)
    slope = (component(state_at(bank, row, -change[CLOCK]), other, 1)[0] - sine) / 1e-6
    assert variance_of(bank, row, 0.0, array, state, gradient) ** 0.5 == pytest.approx(abs(slope), abs=0.02)


def test_tracks_and_a_shared_offset_come_out_as_from_one_joint_filter():
    tracker, rows = tracker_with(0.5, 2.0)
    bank, installation = tracker.bank, tracker.installation
    shift = installation.devices["camera"].columns[SHIFT]
    installation.prior_deviations[:] = np.arange(len(installation.prior)) == shift
    installation.solve()
    installation.apply_to(bank)
    observer, misses, noise = installation.observer("camera")._replace(trust=1.0), (0.3, 0.4), 0.2**2
    for row, miss in zip(rows, misses, strict=True):
        state = state_at(bank, row, 0.0)
        correct(
            bank,
            row,
            0.0,
            observer,
            state,
            antenna_gradient(state, 1.0, 0.0, 0.0),
            Innovation(miss, noise, 0.0),
            True,
        )
    installation.learn(bank.evidence[rows].sum(axis=0), 0.0)
    installation.apply_to(bank)

    prior, seen = np.diag([0.5**2, 2.0**2, 1.0]), np.array([[1, 0, -1], [0, 1, -1]])
    gain = prior @ seen.T @ np.linalg.inv(seen @ prior @ seen.T + noise * np.eye(2))
    found = [*(bank.means[rows, X] - MEAN[X]), installation.values[shift]]
    assert found == pytest.approx(gain @ misses)
    state, elsewhere = state_at(bank, rows[1], 0.0), installation.observer("position")
    variance = variance_of(bank, rows[1], 0.0, elsewhere, state, antenna_gradient(state, 1.0, 0.0, 0.0))
    assert variance == pytest.approx((prior - gain @ seen @ prior)[1, 1])
    assert antenna_of(state)[2] == pytest.approx(1.6)


def test_a_bank_that_grows_keeps_its_filters_and_has_few_rows_to_spare():
    tracker, (row,) = tracker_with(1)
    before = state_at(tracker.bank, row, 0.0)
    rows = tracker.filters.free_rows(300)
    assert len({row, *rows.tolist()}) == 301
    assert len(tracker.bank.evidence) < 1.15 * 302
    assert (state_at(tracker.bank, row, 0.0) == before).all()
