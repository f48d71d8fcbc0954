"""Topic names, relative to the namespace of a roadside unit or a vehicle."""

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

TRUTH_VEHICLES = "truth/vehicles"
TRUTH_SWEEPS = "truth/sweeps"
TRUTH_PATHS = "truth/paths"
TRUTH_RESEEDED = "truth/paths_reseeded"

TICK = "replay/tick"
RECEIPTS = "replay/receipts"
