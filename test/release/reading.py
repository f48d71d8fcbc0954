"""What the code that is imported makes of the release's files. make.py stored the release's own answers."""

import dataclasses
import hashlib
import lzma
from pathlib import Path

import numpy as np

from som_ros.core import messages, sensors
from som_ros.core.models import Model
from som_ros.graph.pipeline import Event, Pipeline
from som_ros.radio.codebook import Codebook
from som_ros.recording.bag import Bag
from som_ros.recording.replay import graph_for, replay

FOLDER = Path(__file__).parent
BAGS, MODELS, SITES = FOLDER / "bags", FOLDER / "models", FOLDER / "sites"

# For each scheme: the bag that it was trained on, and the one that holds the features which it is fed.
SCHEMES = {
    "mmff-geo": ("street", "street-output"),
    **dict.fromkeys(("mmff", "mmff-no-awln", "i-pb", "d-pb", "v-a-bp"), ("street", "street-images-output")),
    "c-pb": ("street", "street-output"),
    "sweeps": ("sweeps", "sweeps"),
    **dict.fromkeys(("mirrors-net", "paper", "nearest"), ("crossroad", "crossroad-output")),
}
DETECTORS = ("detector", "yolov8n", "yolov10n")
INPUT_BAGS = ("street", "crossroad", "sweeps", "converted-pole", "converted-drive")
_STANDARD = {
    "sensor_msgs/msg/CameraInfo": sensors.CameraInfo,
    "sensor_msgs/msg/PointCloud2": sensors.Cloud,
    "nav_msgs/msg/Odometry": sensors.Odometry,
    "tf2_msgs/msg/TFMessage": sensors.Transforms,
}
_SAMPLED_VALUES = 24  # of each output of a network
_BEST_BOXES = 3


def unpacked(name, folder):
    path = folder / f"{name}.onnx"
    path.write_bytes(lzma.decompress((MODELS / f"{name}.onnx.xz").read_bytes()))
    return path


def decoded(bag, topic):
    type_name = bag.types[topic]
    if type_name == "som_ros/msg/Receipt":  # Only nodes handle it, so it has no dataclass.
        found = (record.message() for record in bag.records([topic]))
        return [{"handled": one.handled, "published": one.published} for one in found]
    return [dataclasses.asdict(message) for message in bag.read(topic, _kind(type_name, topic))]


def _kind(type_name, topic):
    if type_name.endswith("Image"):
        return sensors.DepthImage if topic.startswith("depth") else sensors.ColourImage
    return _STANDARD.get(type_name) or getattr(messages, type_name.rpartition("/")[2])


def _leaves(value, name=""):
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _leaves(part, f"{name}.{key}".lstrip("."))
    elif isinstance(value, list | tuple) and value and isinstance(value[0], dict):
        for part in value:
            yield from _leaves(part, name)
    else:
        yield name, value


def fingerprints(bag):
    """By topic and field, a hash of every message's value and shape, whatever its dtype."""
    found = {}
    for topic in bag.types:
        fields = {"time_ns": [record.time_ns for record in bag.records([topic])]}
        for name, value in _leaves(decoded(bag, topic)):
            fields.setdefault(name, []).append(value)
        found[topic] = {name: _fingerprint(name, values) for name, values in fields.items()}
    return found


def _fingerprint(name, values):
    if name == "pixels":  # JPEG decoders round differently, so this is each quarter's mean colour.
        height, width, _ = values[0].shape
        return np.reshape(values, (-1, 2, height // 2, 2, width // 2, 3)).mean(axis=(2, 4)).tolist()
    digest = hashlib.sha256()
    for value in map(np.asarray, values):
        if name == "metres":  # The file holds whole millimetres.
            value = np.round(1000 * value)
        digest.update(repr(value.tolist()).encode())
    return digest.hexdigest()[:12]


def codebook_angles(site):
    codebook = Codebook.of(site.rsu.beam_array)
    return {"ids": codebook.ids.tolist(), "angles": codebook.angles.tolist()}


def network_outputs(path):
    """Of seeded inputs. NumPy promises that RandomState's numbers never change."""
    model, random = Model(path), np.random.RandomState(0)
    inputs = {
        name: random.uniform(0, 1, [size if isinstance(size, int) else 5 for size in shape]).astype("f4")
        for name, shape in model.inputs.items()
    }
    flat = [output.ravel() for output in model.run(**inputs)]
    return {str(index): v[:: v.size // _SAMPLED_VALUES + 1].tolist() for index, v in enumerate(flat)}


def scheme_answers(scheme, path):
    """Those of the predictor alone, fed with the features that the release's front-ends made."""
    source, features = (Bag(BAGS / name) for name in SCHEMES[scheme])
    predictor = graph_for(source, {}, scheme, path)[-1]
    events = [
        Event(topic, record.time_ns, message)
        for topic, kind in ((predictor.topic(port), kind) for port, kind in predictor.inputs.items())
        for record, message in zip(features.records([topic]), features.read(topic, kind), strict=True)
    ]
    events.sort(key=lambda event: event.time_ns)
    first = [event for event in events if event.time_ns < events[0].time_ns + 10**9]
    return summary(Pipeline(source.site, [predictor]).run(first))


def detections(path):
    """The best boxes in the street's first image."""
    bag = Bag(BAGS / "street")
    site = bag.site.model_copy(update={"rsu": bag.site.rsu.model_copy(update={"detector": str(path)})})
    camera = graph_for(bag, {"camera_frontend": {"confidence": 1e-9}})[0]
    kinds = {"camera/camera_info": sensors.CameraInfo, "camera/image_raw/compressed": sensors.ColourImage}
    events = [Event(topic, 0, next(bag.read(topic, kind))) for topic, kind in kinds.items()]
    ((_, _, seen),) = Pipeline(site, [camera]).run(e._replace(time_ns=e.message.stamp_ns) for e in events)
    return {"boxes": seen.boxes[:_BEST_BOXES].tolist(), "scores": seen.scores[:_BEST_BOXES].tolist()}


def replayed(name):
    bag = Bag(BAGS / name)
    # A pole's surveys are on topics that the release did not have.
    return summary(event for event in replay(bag, graph_for(bag, {})) if not event.topic.endswith("/survey"))


def summary(events):
    """What a user would act on, as lists by quantity, in order of time and name."""
    rows = []
    for _, _, message in events:
        if describe := _DESCRIBED.get(type(message)):
            name = getattr(message, "vehicle_id", None) or f"{message.tx_id}-{message.rx_id}"
            valid = message.status != messages.Status.INVALID
            label = f"{message.stamp_ns} {name} {type(message).__name__} {'valid' if valid else 'invalid'}"
            rows.append({"answers": label} | (describe(message) if valid else {}))
    columns = {}
    for row in sorted(rows, key=lambda row: row["answers"]):
        for quantity, value in row.items():
            columns.setdefault(quantity, []).append(np.asarray(value).tolist())
    return columns


def _channel(paths):
    powers = np.abs(paths.gains) ** 2
    # The release all but ignored the wave that bends over a roof's edge, right beside the direct ray.
    excess = paths.delays - np.linalg.norm(paths.tx_position - paths.rx_position) / 299_792_458
    strongest = np.where((paths.kinds >= messages.PathKind.STATIC) & (excess < 1e-10), 0, powers).argmax()
    return {
        "gain_db": 10 * np.log10(powers.sum()),
        "echo_gain_db": 10 * np.log10(powers[paths.kinds != messages.PathKind.LINE_OF_SIGHT].sum()),
        "strongest_delay_ns": 1e9 * paths.delays[strongest],
        "strongest_doppler": paths.dopplers[strongest],
        "strongest_departure": paths.departures[strongest],
    }


_DESCRIBED = {
    messages.BeamPrediction: lambda beam: {"angle": beam.angle, "angle_std": beam.angle_std},
    messages.LidarFeatures: lambda scan: {
        "origin": scan.origin,
        "antenna": scan.antenna.position,
        "velocity": scan.velocity,
        "centroid": scan.points.mean(axis=0),
    },
    messages.Scatterers: lambda found: {"scatterers": len(found.positions)},
    messages.ChannelPaths: _channel,
}
