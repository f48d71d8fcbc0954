"""How the files here were made, by the code of 881075e. It is a record: see README.md."""

import contextlib
import io
import itertools
import json
import lzma
import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
import ultralytics
from foreign_bags import autoware, tf, write_ros2
from helpers import changed, copy_bag, first_frames
from onnx import numpy_helper
from release import reading
from release.reading import BAGS, FOLDER, MODELS, SITES
from scipy.spatial.transform import Rotation
from sweep_site import passes, write_native

from som_ros.cli.main import main
from som_ros.core.files import CONFIG, RECORDINGS
from som_ros.core.geometry import Pose
from som_ros.core.models import Model
from som_ros.core.sensors import OPTICAL_AXES, CameraInfo, Cloud, DepthImage
from som_ros.core.site import Site, load_site, save_site
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.codec import decode
from som_ros.recording.record import Record

DEPTH_STRIDE, CLOUD_STRIDE = 4, 7
PERIODS = (53, 59, 61, 67, 71, 73, 79)  # Primes, so that one layer does not resonate with the next.
GAINS = {
    "detector": 1.22,
    "yolov8n": 1.29,
    "yolov10n": 1.22,
}  # Found by trial: scores neither tie nor reach 1.


def som(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main([str(argument) for argument in arguments]) == 0
    return out.getvalue()


def make_sites():
    SITES.mkdir()
    for name in "rsu", "vehicle":
        shutil.copy(CONFIG / f"{name}.site.yaml", SITES / f"template-{name}.yaml")
    som("calibrate", RECORDINGS / "street", "-o", SITES / "calibrated.yaml")
    (SITES / "beams.csv").write_text("id,angle_deg\n" + "".join(f"{7 - n},{10 * n - 35}\n" for n in range(8)))
    head = {
        "format_version": 1,
        "frame": "utm_local",
        "origin": {"latitude": 33.42, "longitude": -111.93},
        "source": {"kind": "simulated", "description": "made up, Straße: 1", "site_id": 7, "seed": 3},
    }
    mount = {"position": (0.1, -0.2, 7.5), "rpy": (0.01, 0.4, 1.5)}
    csi_array = {"antennas": 4, "spacing": 0.45, "carrier": 5.9e9, "phase_offsets": (0, 0.3, -1.2, 2)}
    rsu = {
        "slot": 0.05,
        "horizon": 0.2,
        "road_height": 1.25,
        "camera": mount | {"frame": "pole"},
        "detector": "yolo.onnx",
        "depth": mount,
        "csi_array": mount | csi_array | {"frame": "pole", "reversed": True, "conjugated": False},
        "beam_array": mount
        | {"frame": "pole", "antennas": 16, "spacing": 0.55, "carrier": 6e10, "beams": 8}
        | {"codebook": "beams.csv"},
    }
    body = {"center": (1.4, 0, 0.75), "size": (4.6, 1.85, 1.5)}
    terminals = {
        "ego": {"frame": "ego/base", "antenna": (1, 0, 2), "lidar": mount | {"frame": "top"}, "body": body},
        "mast": {"antenna": (0, 0, 6), "lidar": mount, "pose": mount | {"frame": "mast_foot"}},
        "sign": {"antenna": (0, 0, 3), "pose": mount},
    }
    links = ("ego", "mast"), ("sign", "ego")
    v2x = {"carrier": 28e9, "terminals": terminals, "links": links, "independent_scans": True}
    for name, section in ("rsu", rsu), ("v2x", v2x):
        save_site(Site.model_validate(head | {"name": name, name: section}), SITES / f"full-{name}.yaml")


def thinned(source, path, site, keep):
    """A bag with fewer depth pixels and LiDAR points, and one receipt, as `ros2 bag record -a` has."""
    with write_bag(path, site) as writer:
        for record in filter(keep, source.records(source.types)):
            if record.topic.endswith("Depth"):
                image = decode(DepthImage, record.message())
                made = replace(image, metres=image.metres[::DEPTH_STRIDE, ::DEPTH_STRIDE])
            elif record.topic == "depth/camera_info":
                info = decode(CameraInfo, record.message())
                size = {"width": info.width // DEPTH_STRIDE, "height": info.height // DEPTH_STRIDE}
                made = replace(info, **size, intrinsics=info.intrinsics / DEPTH_STRIDE, projection=None)
            elif record.topic.endswith("points"):
                cloud = decode(Cloud, record.message())
                made = replace(cloud, points=np.round(64 * cloud.points[::CLOUD_STRIDE]) / 64)
            else:
                writer.copy(record)
                continue
            writer.write(record.topic, record.time_ns, made)
        fields = {"handled": "csi", "published": ["csi/features"]}
        writer.copy(Record.of("replay/receipts", record.time_ns, "som_ros/msg/Receipt", fields))
    return Bag(path)


def make_bags(scratch):
    BAGS.mkdir()
    street, crossroad = Bag(RECORDINGS / "street"), Bag(RECORDINGS / "crossroad")
    wiring = {"phase_offsets": [0.0] * 8, "reversed": False, "conjugated": False}
    site = changed(street.site, "rsu", csi_array=street.site.rsu.csi_array.model_dump() | wiring)
    pole = thinned(street, BAGS / "street", site, first_frames(6))
    som("replay", pole.path, "-o", BAGS / "street-output")

    pair = "car0", "bus2"

    def of_pair(record):
        if record.topic == "truth/paths":
            return (record.message().tx_id, record.message().rx_id) == pair
        return record.topic.startswith((*pair, "truth"))

    terminals = {name: crossroad.site.v2x.terminals[name].model_dump() for name in pair}
    site = changed(crossroad.site, "v2x", terminals=terminals, links=[pair])
    thinned(crossroad, BAGS / "crossroad", site, lambda r: of_pair(r) and r.time_ns < 1000.35e9)
    som("replay", BAGS / "crossroad", "-o", BAGS / "crossroad-output")

    write_native(scratch / "passes", passes(6, 20))
    som("convert", "deepsense", scratch / "passes", "-o", BAGS / "sweeps")

    write_ros2(scratch / "drive", autoware("velodyne_top", scans=3))
    som(
        "convert", "rosbag", scratch / "drive", "-o", BAGS / "converted-drive", "--receiver", "95020,61003,43"
    )

    short, rsu = copy_bag([pole], scratch / "short", first_frames(2)), pole.site.rsu
    foot = Pose.from_rpy((-3, -10, 0), (0, 0, 1.2))
    optical = Pose(quaternion=Rotation.from_matrix(OPTICAL_AXES).as_quat())
    mounts = {"camera_link": rsu.camera, "csi_array": rsu.csi_array, "mmwave": rsu.beam_array}
    links = [("pole", child, foot.inverse @ mount.pose) for child, mount in mounts.items()]
    static = tf(None, ("map", "pole", foot), ("camera_link", "camera_optical", optical), *links)
    renamed = [record._replace(topic=f"pole/{record.topic}") for record in short.records(short.types)]
    write_ros2(scratch / "pole", [static, *renamed])
    som("convert", "rosbag", scratch / "pole", "-o", BAGS / "converted-pole", "--detector", "bundled")
    return short


def repeat_weights(path):
    """Give each large layer a short random pattern, repeated, that keeps the signal's size (He's scale)."""
    model, random, periods = onnx.load(path), np.random.RandomState(0), itertools.cycle(PERIODS)
    layers = (node for node in model.graph.node if node.op_type in ("Conv", "Gemm", "GRU"))
    names = {name for node in layers for name in node.input[1:3]}
    for tensor in model.graph.initializer:
        shape = tuple(tensor.dims)
        if tensor.name in names and len(shape) > 1 and np.prod(shape) > 200:
            fan_in = np.prod(shape[1:]) if len(shape) != 3 else shape[2]
            pattern = random.normal(size=next(periods))
            pattern = (
                (pattern - pattern.mean()) / pattern.std() * np.sqrt(2 / fan_in) * GAINS.get(path.stem, 1)
            )
            tensor.CopyFrom(numpy_helper.from_array(np.resize(pattern.astype("f4"), shape), tensor.name))
        elif re.search(r"cv2\.\d\.2\.bias$", tensor.name):  # Or a detector's boxes all fill the image.
            tensor.CopyFrom(numpy_helper.from_array(-(np.arange(64, dtype="f4") % 16), tensor.name))
    onnx.save(model, path)


def make_models(scratch, short):
    MODELS.mkdir()
    street, crossroad = BAGS / "street", BAGS / "crossroad"
    recipes = {
        "detector": ("detector", street, "--epochs", 1),
        "mmff-geo": ("beam", street, "--epochs", 20),
        "dl-pb": ("beam", street, "--epochs", 200),
        "sweeps": ("beam", BAGS / "sweeps"),
        **dict.fromkeys(
            ("mmff", "mmff-no-awln", "i-pb", "d-pb", "c-pb", "v-a-bp"),
            ("beam", street, "--epochs", 1, "--input-size", 64),
        ),
        **dict.fromkeys(("mirrors-net", "paper", "nearest"), ("scatterers", crossroad, "--epochs", 60)),
    }
    for name, recipe in recipes.items():
        som("train", *recipe, "--scheme", name, "-o", scratch / f"{name}.onnx", "--cache", scratch / "cache")
    for name in reading.DETECTORS[1:]:
        torch.manual_seed(0)
        model = ultralytics.YOLO(f"{name}.yaml")
        model.model.names = dict(enumerate(["person", "bicycle", *["car"] * 78]))
        model.save(scratch / f"{name}.pt")
        som("export", scratch / f"{name}.pt", "-o", scratch / f"{name}.onnx", "--size", 160, 96)
    for path in scratch.glob("*.onnx"):
        if path.stat().st_size > 200_000:
            repeat_weights(path)
        (MODELS / f"{path.name}.xz").write_bytes(lzma.compress(path.read_bytes(), preset=2))
    som("replay", short.path, "--model", scratch / "mmff.onnx", "-o", BAGS / "street-images-output")


def store_answers(scratch):
    paths = {
        name: reading.unpacked(name, scratch) for name in (*reading.SCHEMES, "dl-pb", *reading.DETECTORS)
    }
    sites = [*SITES.glob("*.yaml"), *BAGS.glob("*/site.yaml")]
    dl_pb = som("eval", BAGS / "street", "--scheme", "dl-pb", "--model", paths["dl-pb"], "--json")
    answers = {
        "sites": {
            str(path.relative_to(FOLDER)): json.loads(
                load_site(path).model_dump_json().replace(f"{FOLDER}/", "")
            )
            for path in sorted(sites)
        },
        "codebook": reading.codebook_angles(load_site(SITES / "full-rsu.yaml")),
        "messages": {path.name: reading.fingerprints(Bag(path)) for path in sorted(BAGS.iterdir())},
        "replays": {name: reading.replayed(name) for name in reading.INPUT_BAGS},
        "cards": {name: Model(paths[name]).card.model_dump(mode="json") for name in list(paths)[:-2]},
        "networks": {name: reading.network_outputs(paths[name]) for name in list(paths)[:-3]},
        "schemes": {name: reading.scheme_answers(name, paths[name]) for name in reading.SCHEMES},
        "detections": {name: reading.detections(paths[name]) for name in reading.DETECTORS},
        "dl-pb": json.loads(dl_pb)["beam"]["dl-pb"],
    }
    (FOLDER / "answers.json.xz").write_bytes(lzma.compress(json.dumps(answers, indent=1).encode()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make_sites()
        make_models(Path(folder), make_bags(Path(folder)))
        store_answers(Path(folder))
