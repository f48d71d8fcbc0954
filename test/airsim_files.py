"""A street of boxes, saved as AirSim and Wireless InSite save theirs. It uses none of the importer's code.

The scene is built in InSite's frame: x along the street, z up from the road. That frame's origin is at
ORIGIN in AirSim's north-east-down world, and its x axis has the heading YAW.
"""

import json

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

C = 299_792_458.0
ORIGIN, YAW = np.array([120.0, -40.0, 0.9]), 30.0
TRANSFORM = "120,-40,0.9,30"
START_MS, STEP_MS = 1_700_000_000_000, 100
AXLE = 0.6  # A vehicle's origin is this far above the road.
CARS = {"Car_1": ((-9.0, -2.0), 8.0), "Car_2": ((12.0, 2.5), -6.0)}  # Start, and speed along x.
ANTENNA = np.array([-0.2, 0.1, 1.0])  # Forward, left and up from a car's origin.
LIDAR = {"X": 0.3, "Y": -0.1, "Z": -1.4, "Yaw": 20}
POLE, MAST = np.array([0.0, -10.0, AXLE]), np.array([0.2, -10.0, 6.3])
CAMERA = {"X": 0.2, "Y": 0, "Z": -5.4, "Pitch": -25, "Yaw": 5}
WIDTH, HEIGHT, FIELD_OF_VIEW = 320, 180, 100
WALLS = -12.0, 11.0
TX_POWER = 23.0
_FLIP = np.diag([1.0, -1.0, -1.0])
_TO_NED = Rotation.from_euler("z", YAW, degrees=True).as_matrix() @ _FLIP


def to_ned(points):
    return points @ _TO_NED.T + ORIGIN


def to_enu(points):
    return to_ned(np.asarray(points, float))[..., [1, 0, 2]] * [1, 1, -1]


def from_enu(points):
    return (points[..., [1, 0, 2]] * [1, 1, -1] - ORIGIN) @ _TO_NED


def stamp_ms(frame):
    return START_MS + STEP_MS * frame


def state(name, frame):
    """A vehicle's origin, and its forward, left and up axes as columns."""
    if name == "Pole":
        return POLE, Rotation.from_euler("z", 90, degrees=True).as_matrix()
    (x, y), speed = CARS[name]
    return np.array([x + speed * frame * STEP_MS / 1000, y, AXLE]), np.diag([np.sign(speed)] * 2 + [1])


def antenna(name, frame):
    origin, axes = state(name, frame)
    return MAST if name == "Pole" else origin + axes @ ANTENNA


def spawn(name):
    return to_ned(state(name, 0)[0] + [1, 0.5, 0.4])


def logged_pose(name, frame):
    """x, y, z and a quaternion (x, y, z, w), from the vehicle's own spawn point."""
    origin, axes = state(name, frame)
    return np.r_[to_ned(origin) - spawn(name), Rotation.from_matrix(_TO_NED @ axes @ _FLIP).as_quat()]


def _sensor(name, frame, mount):
    """Its place, and its forward, right and down axes."""
    origin, axes = state(name, frame)
    turn = Rotation.from_euler("ZY", [mount["Yaw"], mount.get("Pitch", 0)], degrees=True).as_matrix()
    return origin + axes @ _FLIP @ [mount[axis] for axis in "XYZ"], axes @ _FLIP @ turn


def _cast(origin, rays, frame, without=""):
    """How many of its own lengths each ray runs, and which box it meets."""
    boxes = [([-200, -200, -1], [200, 200, 0])]
    boxes += [([-40, WALLS[0] - 5, 0], [40, WALLS[0], 9]), ([-40, WALLS[1], 0], [40, WALLS[1] + 5, 9])]
    for name in sorted(set(CARS) - {without}):
        middle = state(name, frame)[0] * [1, 1, 0]
        boxes.append((middle - [2.3, 0.9, 0], middle + np.array([2.3, 0.9, 1.5])))
    runs = []
    for box in boxes:
        one, other = (np.subtract(corner, origin) / np.where(rays, rays, 1e-12) for corner in box)
        enter, leave = np.minimum(one, other).max(axis=-1), np.maximum(one, other).min(axis=-1)
        runs.append(np.where((enter > 0) & (enter < leave), enter, np.inf))
    return np.min(runs, axis=0), np.argmin(runs, axis=0)


def view(frame):
    """The pole's BGR image, planar depth and perspective depth."""
    origin, axes = _sensor("Pole", frame, CAMERA)
    focal = WIDTH / 2 / np.tan(np.radians(FIELD_OF_VIEW / 2))
    u, v = np.meshgrid(np.arange(WIDTH) + 0.5 - WIDTH / 2, np.arange(HEIGHT) + 0.5 - HEIGHT / 2)
    rays = np.stack([np.ones_like(u), u / focal, v / focal], -1)
    planar, boxes = _cast(origin, rays @ axes.T, frame)
    palette = np.array([[90, 90, 90], [140, 160, 180], [140, 160, 180], [20, 20, 200], [200, 60, 20]], "u1")
    return palette[boxes], *np.minimum([planar, planar * np.linalg.norm(rays, axis=-1)], 65504)


def scan(name, frame, data_frame):
    origin, axes = _sensor(name, frame, LIDAR)
    around, up = np.meshgrid(np.radians(np.arange(0, 360, 1.0)), np.radians(np.linspace(-25, 15, 16)))
    rays = np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), -np.sin(up)], -1).reshape(
        -1, 3
    )
    runs, _ = _cast(origin, rays @ axes.T, frame, without=name)
    local = rays[runs < 100] * runs[runs < 100, None]
    return local if data_frame == "SensorLocalFrame" else to_ned(origin + local @ axes.T) - spawn(name)


DATA_FRAMES = {"Car_1": "VehicleInertialFrame", "Car_2": "SensorLocalFrame"}


def settings():
    captures = [{"ImageType": kind, "FOV_Degrees": FIELD_OF_VIEW} for kind in range(3)]
    vehicles = {"Pole": {"Cameras": {"street_view": CAMERA | {"CaptureSettings": captures}}}}
    for name, frame in DATA_FRAMES.items():
        vehicles[name] = {
            "Sensors": {"Lidar1": LIDAR | {"SensorType": 6, "Enabled": True, "DataFrame": frame}}
        }
    for name, vehicle in vehicles.items():
        vehicle |= dict(zip("XYZ", spawn(name).tolist(), strict=True)) | {"Yaw": 77}
    return {"SettingsVersion": 1.2, "SimMode": "Car", "Vehicles": vehicles}


def write_pfm(path, metres):
    height, width = metres.shape
    path.write_bytes(f"Pf\n{width} {height}\n-1\n".encode() + metres.astype("<f2").astype("<f4").tobytes())


def write_recording(folder, frames):
    """A folder as the recorder leaves it, with a script's clouds in it and settings.json beside it."""
    for part in "images", "lidar":
        (folder / part).mkdir(parents=True)
    (folder.parent / "settings.json").write_text(json.dumps(settings(), indent=1))
    lines = ["VehicleName TimeStamp POS_X POS_Y POS_Z Q_W Q_X Q_Y Q_Z ImageFile".replace(" ", "\t")]
    for frame in range(frames):
        colour, _, perspective = view(frame)
        saved_ns = (stamp_ms(frame) + 170_000) * 10**6  # The wall clock is not the simulation's.
        names = [f"img_Pole_street_view_{kind}_{saved_ns}.{end}" for kind, end in ((0, "png"), (2, "pfm"))]
        cv2.imwrite(str(folder / "images" / names[0]), colour)
        write_pfm(folder / "images" / names[1], perspective)
        for name in (*CARS, "Pole"):
            pose = [f"{value:.6g}" for value in logged_pose(name, frame)[[0, 1, 2, 6, 3, 4, 5]]]
            lines.append("\t".join([name, str(stamp_ms(frame)), *pose, ";".join(names) * (name == "Pole")]))
        for name, data_frame in DATA_FRAMES.items():
            file = folder / "lidar" / f"{name}_Lidar1_{stamp_ms(frame) * 10**6}.npy"
            np.save(file, scan(name, frame, data_frame).astype("f4").ravel())
    (folder / "airsim_rec.txt").write_text("\n".join(lines) + "\n")
    return folder


def paths(tx, rx, carrier):
    """Chain, points, complex gain and delay: the line of sight, three mirror paths and a diffuse one."""
    found = [("Tx-Rx", [tx, rx], 1.0)]
    for axis, level, reflection in (2, 0.0, -0.3), (1, WALLS[0], -0.4), (1, WALLS[1], -0.4):
        image = rx.copy()
        image[axis] = 2 * level - rx[axis]
        point = tx + (image - tx) * (level - tx[axis]) / (image[axis] - tx[axis])
        found.append(("Tx-R-Rx", [tx, point, rx], reflection))
    found.append(("Tx-DS-Rx", [tx, np.array([25.0, WALLS[1], 4.0]), rx], 0.02))
    for chain, points, factor in found:
        delay = np.linalg.norm(np.diff(points, axis=0), axis=1).sum() / C
        gain = factor * np.exp(-2j * np.pi * carrier * delay) / (4 * np.pi * carrier * delay)
        yield chain, np.array(points), gain, delay


def _angles(leg):
    return np.degrees([np.arccos(leg[2] / np.linalg.norm(leg)), np.arctan2(leg[1], leg[0])])


def p2m(tx, receivers, carrier, phase=True):
    """A paths file. A receiver that is None has no paths."""
    lines = ["# <number of receiver points>", str(len(receivers))]
    for number, rx in enumerate(receivers, 1):
        found = [] if rx is None else list(paths(tx, rx, carrier))
        lines += [f"{number} {len(found)}", *["-80 1e-07 1e-08"] * bool(found)]
        for index, (chain, points, gain, delay) in enumerate(found, 1):
            values = [TX_POWER + 20 * np.log10(abs(gain)), *[np.degrees(np.angle(gain))] * phase, delay]
            values += [*_angles(points[-2] - points[-1]), *_angles(points[1] - points[0])]
            lines += [
                f"{index} {len(points) - 2} " + " ".join(f"{value:.6g}" for value in values),
                f"{chain} ",
            ]
            lines += [" ".join(f"{value:.6g}" for value in point) for point in points]
    return "\n".join(lines) + "\n"


def write_insite(folder, frames, phase=True):
    """In each run the pole sends to both cars at 3.5 GHz, and Car_1 to Car_2 at 28 GHz."""
    rows = ["run,receiver,stamp,vehicle"]
    for frame in range(frames):
        cars = [antenna(name, frame) for name in CARS]
        for study, text in (
            ("sub6", p2m(MAST, cars, 3.5e9, phase)),
            ("v2v", p2m(cars[0], cars[1:], 28e9, phase)),
        ):
            (run := folder / f"run{frame:05}" / study).mkdir(parents=True)
            (run / f"model.paths.t001_0{1 + (study == 'v2v')}.r003.p2m").write_text(text)
        for study, receiver, name in ("sub6", 1, "Car_1"), ("sub6", 2, "Car_2"), ("v2v", 1, "Car_2"):
            rows.append(f"run{frame:05}/{study},{receiver},{stamp_ms(frame)},{name}")
    (folder / "runs.csv").write_text("\n".join(rows) + "\n")
    return folder
