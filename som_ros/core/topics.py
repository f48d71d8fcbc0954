"""Topic names, relative to the namespace of a roadside unit or a vehicle."""

from collections.abc import Container

IMAGE = "camera/image_raw"
CAMERA_INFO = "camera/camera_info"
DEPTH = "depth/image_raw"
DEPTH_INFO = "depth/camera_info"
CSI = "csi"
POSITION = "position"
REPORT = "beam/report"
POINTS = "points"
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

BEAM = "beam/prediction"
SCATTERERS = "channel/scatterers"
PATHS = "channel/paths"

# For viewers, and built only while one listens.
ANNOTATED = "camera/annotated"
DEPTH_MARKERS = "depth/markers"
BEAM_MARKERS = "beam/markers"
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


def stream_of(topic: str, present: Container[str]) -> str | None:
    """An image topic as it is among some: raw, compressed or not at all."""
    return next(
        (name for name in (topic, topic + COMPRESSED, topic + COMPRESSED_DEPTH) if name in present), None
    )
