"""A made-up crossing in the files of DAIR-V2X-C, with the data set's oddities."""

import json

import cv2
import numpy as np
from cast_scans import WALLS, bend, ranges, sweep, write_scan

from som_ros.core.geometry import Pose, directions_of
from som_ros.core.sensors import OPTICAL_AXES

START_US = 1_626_000_000_000_000
WORLD = Pose.from_rpy((433_000.0, 4_405_000.0, 19.0), (0, 0, 0))  # The street's frame in the data set's.
VIRTUAL = Pose.from_rpy((-30, -4, 1.6), (0, 0, 0.15))
SENSOR = np.array([0.4, -0.3, 4.4])  # In the virtual frame.
CAMERA = Pose.from_rpy((0, -3, 5), (0, 0.2, 0.05))
INTRINSICS = np.array([[200, 0, 95], [0, 230, 55], [0, 0, 1.0]])
SQUASH = np.diag([1, 0.82, 1]) @ OPTICAL_AXES.T @ CAMERA.matrix.T  # It stands in for a rotation.
NOVATEL = Pose.from_rpy((0, 0.2, 0.26), (0, 0, np.pi / 2))  # The car's LiDAR in its INS's frame.
POSTS = [((x, y, 0), (x + 0.6, y + 0.6, 4)) for x in (-15, -5, 8) for y in (-9, 7)]
FRAMES = 8


def lorry(time):
    return np.array([20 - 12 * time, 5, 1.5])


def label(kind, centre, size, yaw=0.0):
    """From the street's frame."""
    return {
        "type": kind,
        "2d_box": {"xmin": 10, "ymin": 20, "xmax": 30, "ymax": 40},
        "3d_dimensions": dict(zip("lwh", size, strict=True)),
        "3d_location": dict(zip("xyz", map(str, VIRTUAL.to_local(np.array(centre))), strict=True)),
        "rotation": yaw - VIRTUAL.yaw,
    }


def transform(matrix, position):
    return {"rotation": matrix.tolist(), "translation": position[:, None].tolist()}


def write_json(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(values))


def pole_scan():
    """In the virtual frame and the order of firing, with one miss."""
    angles = np.meshgrid(np.linspace(-0.7, 0.7, 70), np.linspace(0.05, -0.35, 60), indexing="ij")
    own = directions_of(np.stack(angles, axis=-1).reshape(-1, 2))
    reach = ranges(VIRTUAL.apply(SENSOR), own @ VIRTUAL.matrix.T, [*WALLS, *POSTS])
    return np.vstack([(SENSOR + own * reach[:, None])[np.isfinite(reach)], np.zeros(3)])


def write_side(folder, files_of):
    index = []
    for number in range(FRAMES):
        name, stamp = f"{number:06}", str(START_US + 100_000 * number)
        entry = {"pointcloud_path": f"velodyne/{name}.pcd", "pointcloud_timestamp": stamp, "batch_id": "7"}
        entry |= {"image_path": f"image/{name}.jpg", "image_timestamp": stamp, "intersection_loc": "made"}
        files = files_of(number / 10, folder / entry["pointcloud_path"])
        for key, values in (
            files | {"calib_camera_intrinsic": {"cam_K": INTRINSICS.ravel().tolist()}}
        ).items():
            entry[f"{key}_path"] = f"{key}/{name}.json"
            write_json(folder / entry[f"{key}_path"], values)
        (folder / "image").mkdir(exist_ok=True)
        cv2.imwrite(str(folder / entry["image_path"]), np.zeros((108, 192, 3), np.uint8))
        index.append(entry)
    write_json(folder / "data_info.json", index[::-1])


def pole_files(time, scan):
    write_scan(scan, pole_scan())
    labels = [label("Car", bend(time).position - [0, 0, 1], (4.5, 1.8, 1.6), time / 4)]
    labels += [label("Truck", lorry(time), (8, 2.5, 3))] if time != 0.3 else []
    labels += [
        label("Pedestrian", (0, 9 + time, 0.9), (0.5, 0.5, 1.8)),
        label("Trafficcone", (0, 0, 0), (1, 1, 1)),
    ]
    world, offset = WORLD @ VIRTUAL, "" if time < 0.4 else 0.66
    return {
        "label_lidar_std": labels,
        "calib_virtuallidar_to_camera": transform(SQUASH, -SQUASH @ CAMERA.position),
        "calib_virtuallidar_to_world": transform(world.matrix, world.position)
        | {"relative_error": {"delta_x": offset, "delta_y": offset}},
    }


def car_files(time, scan):
    _, placed, times = sweep(bend, time)
    write_scan(scan, bend(time + times.max()).to_local(placed), timestamp=START_US / 1e6 + time + times)
    ins = WORLD @ bend(time) @ NOVATEL.inverse
    seen = label(
        "Truck", VIRTUAL.apply(bend(time).to_local(lorry(time))), (8, 2.5, 3), VIRTUAL.yaw - time / 4
    )
    return {
        "label_lidar_std": [seen],
        "calib_lidar_to_camera": transform(OPTICAL_AXES.T, np.array([0, -0.5, 0])),
        "calib_lidar_to_novatel": {"transform": transform(NOVATEL.matrix, NOVATEL.position)},
        "calib_novatel_to_world": transform(ins.matrix, ins.position),
    }


def write_download(folder):
    write_side(folder / "infrastructure-side", pole_files)
    write_side(folder / "vehicle-side", car_files)
