from dataclasses import replace

import numpy as np
import pytest
from hilly_streets import (
    HOUSES,
    LEVEL,
    LOOKING_DOWN,
    SIXTEEN,
    SIXTY_FOUR,
    Street,
    features_of,
    scan,
    sensor_at,
    spinning,
)
from scipy.spatial import KDTree

from som_ros.core.geometry import Pose

CAR = 4.5, 1.8, 1.5
LIDARS = {"16 rings": (SIXTEEN, 1.9), "64 rings": (SIXTY_FOUR, 1.8), "pole": (LOOKING_DOWN, 6.0)}


def ramp(start, grade):
    return (-500, 0), (start, 0), (500, grade * (500 - start))


PROFILES = {
    "level": LEVEL,
    "hill": ((-500, -125), (500, 125)),
    "gentle ramp": ramp(8, 0.05),
    "steep ramp": ramp(8, 0.25),
    "far ramp": ramp(25, 0.1),
    "descent": ramp(6, -0.15),
    "valley": ((-500, 75), (-5, 0), (5, 0), (500, 75)),
    "level crossing on a hill": ((-500, -100), (20, 4), (40, 4), (500, 96)),
    "kerb": ((-500, 0), (7, 0), (7.01, 0.15), (500, 0.15)),
}


def heights(street, points):
    return points[:, 2] - street.road(points[:, 0])


def samples_of(features):
    return features.origin + features.ground_points / 100


@pytest.mark.parametrize("lidar", LIDARS)
@pytest.mark.parametrize("profile", PROFILES)
def test_the_road_is_ground_to_its_farthest_ring_and_cars_on_it_are_not(profile, lidar):
    street = Street(HOUSES, PROFILES[profile]).standing(14, 4, CAR).standing(-15, -4, CAR)
    rays, height = LIDARS[lidar]
    grade = 0 if lidar == "pole" else (street.road(1) - street.road(-1)) / 2
    true = sensor_at(height, (0, -np.arctan(grade), 0))
    stated = true @ Pose.from_rpy((0, 0, 0), np.radians([2, -2, 0]))
    cloud = scan(street, rays, true)
    features = features_of(cloud, stated)
    voxels, samples = (true.apply(stated.to_local(p)) for p in (features.points, samples_of(features)))

    is_in_street = (voxels[:, 1] > -10) & (voxels[:, 1] < 8)
    assert (heights(street, voxels[is_in_street]) < 0.15).sum() <= 10
    returns = true.apply(cloud.points)
    on_cars = returns[(np.abs(returns[:, 1]) < 6) & (heights(street, returns) > 0.8)]
    assert len(on_cars) > 20
    assert (KDTree(voxels).query(on_cars)[0] < 1.5 * features.voxel_size).all()

    assert 200 < len(samples) <= 500
    assert np.mean(np.abs(heights(street, samples)) < 0.1) > 0.97
    road = returns[(np.abs(returns[:, 1]) < 7) & (np.abs(heights(street, returns)) < 0.05)]
    assert np.mean(KDTree(samples).query(road)[0] < 4) > 0.98
    assert np.ptp(samples[:, 0]) > 0.7 * np.ptp(road[:, 0])


@pytest.mark.parametrize("rays", [SIXTEEN, SIXTY_FOUR], ids=["16 rings", "64 rings"])
def test_a_platform_is_ground_behind_its_edge(rays):
    street, sensor = Street(profile=((-500, 0), (7, 0), (7.01, 0.35), (500, 0.35))), sensor_at(1.9)
    features = features_of(scan(street, rays, sensor), sensor)
    assert (samples_of(features)[:, 0] > 8).sum() > 50
    assert (features.points[:, 0] > 10).sum() <= 10


OVERHEAD = {
    "tunnel": [((-90, -11, 4.5), (90, 9, 5))],
    "bridge": [((15, -11, 4.2), (35, 9, 5.5))],
    "crowns that rise in line": [((x, -8, x / 10), (x + 2, 6, x / 10 + 0.7)) for x in range(30, 90, 8)],
}


@pytest.mark.parametrize("rays", [SIXTEEN, spinning(64, -22, 22)], ids=["16 rings", "64 rings"])
@pytest.mark.parametrize("name", OVERHEAD)
def test_what_is_overhead_is_no_ground(name, rays):
    cloud = scan(Street((*HOUSES, *OVERHEAD[name])), rays, sensor := sensor_at(1.9))
    features, returns = features_of(cloud, sensor), sensor.apply(cloud.points)
    assert np.abs(samples_of(features)[:, 2]).max() < 0.35
    overhead = returns[(np.abs(returns[:, 1]) < 6) & (returns[:, 2] > 2)]
    assert len(overhead)
    assert (KDTree(features.points).query(overhead)[0] < 1.5 * features.voxel_size).all()


def test_a_wet_roads_mirror_images_do_not_sink_the_ground():
    cloud = scan(Street(), SIXTY_FOUR, sensor := sensor_at(1.8))
    stretch = np.ones((len(cloud.points), 1))
    stretch[::47] = np.random.default_rng(0).uniform(1.3, 2.5, stretch[::47].shape)
    features = features_of(replace(cloud, points=cloud.points * stretch), sensor)
    assert features.ground == pytest.approx([0, 0, 0], abs=0.02)
    assert np.mean(np.abs(samples_of(features)[:, 2]) < 0.1) > 0.97
    assert (features.points[:, 2] > -0.1).sum() < 30
