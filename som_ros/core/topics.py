"""Topic names, relative to the namespace of a roadside unit or a vehicle."""

from collections.abc import Container

IMAGE = "camera/image_raw"
CAMERA_INFO = "camera/camera_info"
CAMERA_DETECTIONS = "camera/detections"
DEPTH = "depth/image_raw"
DEPTH_INFO = "depth/camera_info"
CSI = "csi"
POSITION = "position"
REPORT = "beam/report"
POINTS = "points"
DETECTIONS = "detections"
ODOMETRY = "odom"
TF = "/tf"
TF_STATIC = "/tf_static"

# The suffixes that image_transport gives to compressed streams.
COMPRESSED = "/compressed"
COMPRESSED_DEPTH = "/compressedDepth"

CAMERA_FEATURES = "camera/features"
DEPTH_FEATURES = "depth/features"
CSI_FEATURES = "csi/features"
LIDAR_FEATURES = "lidar/features"
OUTLINES = "lidar/outlines"
LIDAR_SURVEY = "lidar/survey"
DEPTH_SURVEY = "depth/survey"

# For each kind of a roadside unit's sensors: what its driver sends, and what the beam predictor takes.
SENSED = {
    "camera": (IMAGE, CAMERA_DETECTIONS),
    "depth": (DEPTH,),
    "lidar": (POINTS,),
    "csi": (CSI,),
    "detections": (DETECTIONS,),
}
MEASURED = {
    "camera": CAMERA_FEATURES,
    "depth": DEPTH_FEATURES,
    "lidar": OUTLINES,
    "csi": CSI_FEATURES,
    "detections": DETECTIONS,
}
SURVEYED = {"lidar": LIDAR_SURVEY, "depth": DEPTH_SURVEY}  # The preferred kind first.

BEAM = "beam/prediction"
TRACKS = "tracks"
POLE_LINKS = "poles/links"
POLE_TRACKS = "poles/tracks"
SCATTERERS = "channel/scatterers"
PATHS = "channel/paths"

# For viewers, and built only while one listens.
ANNOTATED = "camera/annotated"
DEPTH_MARKERS = "depth/markers"
BEAM_MARKERS = "beam/markers"
TRACK_MARKERS = "tracks/markers"
TRACK_DETECTIONS = "tracks/detections"
LIDAR_VOXELS = "lidar/voxels"
CHANNEL_MARKERS = "channel/markers"
SCATTERER_POINTS = "channel/scatterer_points"
DIAGNOSTICS = "/diagnostics"

TRUTH_SITE = "truth/site"
TRUTH_VEHICLES = "truth/vehicles"
TRUTH_SWEEPS = "truth/sweeps"
TRUTH_PATHS = "truth/paths"
TRUTH_RESEEDED = "truth/paths_reseeded"

TICK = "replay/tick"
RECEIPTS = "replay/receipts"


def under(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def of_sensor(name: str, port: str) -> str:
    """The first sensor of a kind is named after that. Any other has its topics under its name."""
    return port if name in SENSED else under(name, port)


def first_word(topic: str) -> str:
    return topic.partition("/")[0]


def stream_of(topic: str, present: Container[str]) -> str | None:
    """An image topic as it is among some: raw, compressed or not at all."""
    return next(
        (name for name in (topic, topic + COMPRESSED, topic + COMPRESSED_DEPTH) if name in present), None
    )
