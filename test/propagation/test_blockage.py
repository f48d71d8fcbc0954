import numpy as np
import pytest
from scipy import stats

from som_ros.propagation.blockage import draw_cuts, summary
from som_ros.propagation.drawn_traffic import drawn_traffic
from som_ros.propagation.movers import MOVER, movers_of
from som_ros.world import solids

IDS = np.array([7])


def link():
    """From 6 m up to a roof 30 m along y. At y = 20 it is 3 m high."""
    ends = np.zeros(2, MOVER)
    ends["position"] = (0, 0, 6), (0, 30, 1.5)
    return ends


def bus(x, speed, height=3.4):
    hull = np.zeros((1, solids.SOLID_COLUMNS))
    hull[0, [solids.X, solids.Y, solids.VX, solids.MOVING]] = x, 20, speed, 1
    hull[0, [solids.LENGTH, solids.WIDTH, solids.HEIGHT, solids.SHOULDER]] = 12, 2.5, height, height
    return hull


def forecast(hulls, movers=None, ends=None, horizon=0.1, is_cut=None):
    movers = movers_of(hulls) if movers is None else movers
    ends, is_tried = link() if ends is None else ends, np.ones(len(hulls), bool)
    return summary(draw_cuts(ends, drawn_traffic(hulls, movers), is_tried, is_cut), IDS, horizon)


def test_a_bus_cuts_the_link_when_its_front_gets_there_and_for_its_length():
    found = forecast(bus(-10.5, 10))
    assert (found.los_probability, found.blockage_probability, found.blocker_id) == (1, 1, 7)
    assert found.blockage_time == pytest.approx(0.45, abs=0.05)
    assert found.blockage_duration == pytest.approx(1.2, abs=0.2)
    assert forecast(bus(-10.5, 10), horizon=0.5).los_probability == 0


@pytest.mark.parametrize("hulls", [bus(-17, 10), bus(7, 10), bus(-10.5, 10, height=2.7)])
def test_one_that_is_too_far_has_passed_or_is_too_low_cuts_nothing(hulls):
    found = forecast(hulls)
    assert (found.los_probability, found.blockage_probability, found.blocker_id) == (1, 0, -1)
    assert np.isnan([found.blockage_time, found.blockage_duration]).all()


def test_a_bus_that_brakes_stops_short_and_one_that_stands_in_the_way_stays():
    hulls = bus(-10.5, 6)
    movers = movers_of(hulls)
    movers["acceleration"] = -6
    assert forecast(hulls).blockage_probability == 1 and forecast(hulls, movers).blockage_probability == 0
    assert forecast(bus(0, 0))[:4] == (0, 1, 0, np.inf)


def test_a_vehicle_drives_into_a_standing_bus_s_shadow():
    ends = link()
    ends["position"][1, 0], ends["velocity"][1, 0] = -14, 10
    assert forecast(bus(0, 0), ends=ends).blockage_time == pytest.approx(0.45, abs=0.1)


@pytest.mark.parametrize("short", [-1.0, 0.0, 0.5, 1.5])
def test_the_chance_is_that_of_the_bus_s_error_reaching_the_line(short):
    hulls = bus(-6 - short, 0)
    movers = movers_of(hulls)
    movers["position_std"] = 1.0, 0.0
    assert forecast(hulls, movers).blockage_probability == pytest.approx(stats.norm.sf(short), abs=0.03)


def test_a_building_has_no_id():
    ends = link()
    ends["velocity"][1, 0] = 10
    found = forecast(bus(-90, 0), ends=ends, is_cut=lambda starts, stops: stops[:, 0] > 6.5)
    assert found[1:] == (1, pytest.approx(0.65), np.inf, -1)


def test_links_that_share_drawn_traffic_get_what_each_would_alone():
    rng = np.random.default_rng(0)
    hulls = np.vstack([bus(x, speed) for x, speed in rng.uniform((-30, -12), (30, 12), (12, 2))])
    hulls[:, solids.ID], hulls[:, solids.Y] = np.arange(12), rng.uniform(18, 27, 12)
    movers = movers_of(hulls)
    movers["position_std"], movers["velocity_std"], movers["yaw_rate"] = 0.5, 1.0, rng.normal(0, 0.1, 12)
    shared, blockers = drawn_traffic(hulls, movers), set()
    for x in range(-40, 41, 8):
        ends, is_tried = link(), rng.random(12) < 0.4
        ends["position"][1, 0] = x
        found = draw_cuts(ends, shared, is_tried)
        np.testing.assert_equal(found, draw_cuts(ends, drawn_traffic(hulls, movers), is_tried))
        assert is_tried[found.blockers[found.blockers >= 0]].all()
        blockers |= set(found.blockers.ravel())
    assert len(blockers) > 5
