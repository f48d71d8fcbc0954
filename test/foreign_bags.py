"""Bags as other people's stacks record them."""

import numpy as np
from helpers import SECOND, ns, wall
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from som_ros.core.geometry import Pose, directions_of
from som_ros.core.sensors import OPTICAL_AXES, Cloud, Odometry, Transforms
from som_ros.recording.codec import encode, message_type
from som_ros.recording.record import Record
from som_ros.recording.typestore import typestore

OPTICAL = Pose(quaternion=Rotation.from_matrix(OPTICAL_AXES).as_quat())
FAR = np.array([95_000.0, 61_000.0, 40.0])
LIDAR = Pose.from_rpy((1.2, 0, 2.0), (0, 0.02, 1.5))
WALL_Y, SPEED = FAR[1] + 12, 10.0
_ROAD = np.array([(x, y, 0) for x in np.arange(-25, 35, 1.0) for y in np.arange(-10, 12, 1.0)])
SCENE = FAR + np.vstack([_ROAD, wall((-10, 12), (30, 12), 4)])


def record(topic, message, late=0.0):
    time_ns = (message.stamp_ns or ns(0)) + round(late * SECOND)
    return Record.of(topic, time_ns, message_type(type(message), topic), encode(message))


def tf(time, *links):
    """Of (parent, child, pose) links. Without a time they are static."""
    stamp_ns = 0 if time is None else ns(time)
    made = tuple(
        Odometry(stamp_ns=stamp_ns, frame=parent, child_frame=child, pose=pose)
        for parent, child, pose in links
    )
    return record("tf_static" if time is None else "tf", Transforms(stamp_ns=stamp_ns, links=made))


def pole_scan(lidar, cuboid):
    """What a LiDAR returns of level ground and one cuboid, in the site's frame."""
    angles = np.stack(np.meshgrid(np.arange(-np.pi, np.pi, 0.01), np.arange(-0.8, -0.1, 0.02)), -1)
    rays, box = directions_of(angles.reshape(-1, 2)), Pose.from_rpy(cuboid[:3], (0, 0, cuboid[6]))
    faces = (np.outer([-0.5, 0.5], cuboid[3:6]) - box.to_local(lidar.position))[:, None] / (rays @ box.matrix)
    enter, leave = faces.min(axis=0).max(axis=1), faces.max(axis=0).min(axis=1)
    ranges = np.where((enter > 0) & (enter < leave), enter, -lidar.position[2] / rays[:, 2])
    return lidar.position + ranges[:, None] * rays


def base_at(time):
    return Pose.from_rpy(FAR + [SPEED * time, 0, 0], (0, 0, 0.3 * time))


def autoware(frame="base_link", topic="sensing/lidar/concatenated/pointcloud", scans=6):
    """A drive along a wall with TF and no odometry. Scans fall between the poses, and come 20 ms late."""
    odom = Pose.from_rpy(FAR + [5, -3, 0], (0, 0, 0.7))
    kit = Pose(np.array([1.0, 0, 1.5]))
    top = Pose(LIDAR.position - kit.position, LIDAR.quaternion)
    records = [tf(None, ("base_link", "sensor_kit", kit), ("sensor_kit", "velodyne_top", top))]
    for time in np.arange(0, scans / 10 + 0.15, 0.02):
        base = base_at(time)
        local = Pose(odom.to_local(base.position), (odom.rotation.inv() * base.rotation).as_quat())
        records.append(tf(time, ("map", "odom", odom), ("odom", "base_link", local)))
    for time in 0.113 + np.arange(scans) / 10:
        seen_from = {"base_link": base_at(time), "velodyne_top": base_at(time) @ LIDAR, "map": Pose()}[frame]
        records.append(
            record(topic, Cloud(stamp_ns=ns(time), frame=frame, points=seen_from.to_local(SCENE)), 0.02)
        )
    return sorted(records, key=lambda item: item.time_ns)


def write_ros2(path, records, storage="MCAP", compression="NONE"):
    writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage])
    writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        kinds = {item.topic: item.type_name for item in records}
        connections = {
            topic: writer.add_connection(f"/{topic}", name, typestore=typestore())
            for topic, name in kinds.items()
        }
        for item in records:
            writer.write(connections[item.topic], item.time_ns, item.data)
    return path


def write_ros1(path, records, compression=None):
    store, writer = get_typestore(Stores.ROS1_NOETIC), rosbag1.Writer(path)
    store.register(
        get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
    )
    writer.chunk_threshold = 50_000
    if compression:
        writer.set_compression(writer.CompressionFormat[compression])
    with writer:
        kinds = {item.topic: item.type_name for item in records}
        connections = {
            topic: writer.add_connection(f"/{topic}", name, typestore=store) for topic, name in kinds.items()
        }
        for item in records:
            writer.write(
                connections[item.topic], item.time_ns, typestore().cdr_to_ros1(item.data, item.type_name)
            )
    return path
