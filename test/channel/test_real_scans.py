"""KITTI's and SynthSoM's scans, through the same commands and code as everything else."""

import numpy as np
import pytest

from som_ros.bench.references import adjusted_rand_index
from som_ros.channel import clusters
from som_ros.core import topics
from som_ros.core.geometry import cuboid_distances
from som_ros.core.messages import ChannelPaths, LidarFeatures, Scatterers, Status
from som_ros.recording.bag import Bag


@pytest.fixture
def replayed(real_data, tmp_path, som):
    def run(folder, receiver="30,2,0"):
        assert (
            som("convert", "clouds", real_data / folder, "--receiver", receiver, "-o", tmp_path / "in")[0]
            == 0
        )
        assert som("replay", tmp_path / "in", "-o", tmp_path / "out")[0] == 0
        return Bag(tmp_path / "out")

    return run


def labelled_centre(kitti, frame, kind):
    """The middle of an object in KITTI's own labels, in the LiDAR's frame."""
    lines = (line.split() for line in (kitti / "calib" / f"{frame}.txt").read_text().splitlines() if line)
    calibration = {words[0]: np.array(words[1:], float).reshape(3, -1) for words in lines}
    label = next(
        w
        for w in map(str.split, (kitti / "label_2" / f"{frame}.txt").read_text().splitlines())
        if w[0] == kind
    )
    centre = np.array(label[11:14], float) - [0, float(label[8]) / 2, 0]
    to_camera = calibration["R0_rect:"] @ calibration["Tr_velo_to_cam:"]
    return np.linalg.solve(to_camera[:, :3], centre - to_camera[:, 3]), float(label[10])


@pytest.mark.parametrize(
    "folder", ["kitti/velodyne", "synthsom/v2i_snapshot80/bs/Lidar", "synthsom/v2i_snapshot80/veh/Lidar"]
)
def test_real_scans_give_far_clusters_scatterers_and_a_channel(replayed, folder):
    bag = replayed(folder)
    found, paths = list(bag.read(topics.SCATTERERS, Scatterers)), list(bag.read(topics.PATHS, ChannelPaths))
    assert max(np.linalg.norm(scatterers.cuboids[:, :2], axis=1).max() for scatterers in found) > 70
    assert all(len(scatterers.positions) and scatterers.status == Status.DEGRADED for scatterers in found)
    assert all(len(p.gains) > 2 and -140 < 10 * np.log10(np.sum(np.abs(p.gains) ** 2)) < -80 for p in paths)


def test_the_road_goes_and_the_labelled_objects_get_clusters(replayed, real_data):
    bag = replayed("kitti/velodyne")
    scans, found = bag.read(topics.LIDAR_FEATURES, LidarFeatures), bag.read(topics.SCATTERERS, Scatterers)
    for frame, kind, scan, scatterers in zip(
        ("000000", "000001"), ("Pedestrian", "Truck"), scans, found, strict=True
    ):
        near = np.hypot(*scan.points[:, :2].T) < 8
        assert scan.ground[2] == pytest.approx(-1.73, abs=0.12)  # The height of KITTI's LiDAR.
        assert (scan.points[near, 2] < -1.6).sum() < 10
        centre, length = labelled_centre(real_data / "kitti", frame, kind)
        own = (cuboid_distances(centre[None], scatterers.cuboids)[0] < length / 2 + 0.3) & (
            scatterers.cuboids[:, 3] < length + 1
        )
        assert own.any(), kind


def test_the_clusters_agree_with_open3d(replayed):
    open3d = pytest.importorskip("open3d")
    for scan in replayed("kitti/velodyne").read(topics.LIDAR_FEATURES, LidarFeatures):
        ours = clusters.find_clusters([scan])
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(ours.points))
        theirs = np.array(cloud.cluster_dbscan(clusters.RADIUS, clusters.MIN_POINTS))
        assert adjusted_rand_index(ours.labels, theirs) > 0.95
