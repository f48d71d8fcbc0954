"""The most that a message or a file may hold. Each is well above real use, and more is refused at once.

A count's unit is in its name. What bounds an algorithm's work, or a detail of a format, stays with its code.
"""

from __future__ import annotations

from som_ros.core.errors import OverLimit

# Sensors' messages
MAX_PIXELS = 8192 * 4320  # of an image: 8K
MAX_POINTS = 4_000_000  # of a scan. A LiDAR of 128 rings by 2048 columns gives 262,144.
MAX_ANTENNAS = 1024  # of an array: a panel of 32 by 32
MAX_CSI_VALUES = 1 << 18  # subcarriers times antennas, such as 4096 by 64
MAX_DETECTIONS = 10_000  # of another stack in one message, of all classes and scores
MAX_COORDINATE = 1e8  # m in any frame, and m/s. UTM's northings end at 1e7.
MAX_SECONDS = 2**31  # A stamp's are an int32, and end before this.

# What a pole takes: features, positions, reports and other poles' messages
MAX_VEHICLES = 256  # that one pole serves at a time
MAX_NAME = 64  # characters of a vehicle's id. A UUID has 36.
MAX_OBJECTS = 300  # boxes, outlines, tracks or CSI paths in one message. A busy junction has about 150.
MAX_VERTICES = 64  # of an object's outline, which is a convex hull
MAX_RANGE = 2000.0  # m from the pole, which serves 100
MAX_DECIBELS = 400.0  # of any ratio of powers. A real link's loss is under 200.

# A scan's features, from a vehicle or as a survey
MAX_PEERS = 64  # vehicles heard at one time, before any that the site or the settings do not name is refused
MAX_TEXT = 256  # characters of its name or its reason
MAX_VOXELS = 10_000  # The front-end sends at most 4,900,
MAX_GROUND_POINTS = 2000  # 500,
MAX_BODY_POINTS = 500  # 100,
MAX_SCAN_ROWS = 256  # a range image of 32 rows,
MAX_SCAN_RANGES = 65_536  # and 14,400 ranges in that.
MAX_CLUSTERS = 1500  # around one link. A crossroad has about 200.

# Bags
MAX_RECORD_BYTES = 256 << 20  # of a bag's message or chunk, unpacked. MAX_POINTS of Ouster's take 192 MB.
MAX_MESSAGE_BYTES = 16 << 20  # of a stored message that is no image or cloud. The largest CSI takes 2 MB.
MAX_METADATA_BYTES = 4 << 20  # of a bag's metadata.yaml, which takes about 700 for each topic
MAX_DEFINITION = 1 << 18  # characters of a type's. CameraInfo's has 9,000, with its comments.
MAX_BAG_HEADER_BYTES = 4 << 20  # of a name or a definition, as it is stored
MAX_EXPANSION = 1000  # of a whole file, past its first MAX_RECORD_BYTES. Sensors' data packs 2 to 20 times.

# A site, and what a node is started with
MAX_YAML_BYTES = 256 << 10  # of a site or parameter file, with its aliases written out
MAX_STATE_BYTES = 4 << 20  # of a node's saved estimates
MAX_BEAMS = 4096  # of a codebook: 16 times the junction's 256
MAX_WEIGHTS = 1 << 20  # beams times antennas, of a codebook file or of any array but a line
MAX_YAML_DEPTH = 50  # levels of nesting, well within Python's recursion limit
MAX_KEYS = 1000  # of a parameter file, above its values: two a section, and one a level of nesting
MAX_INPUT_PIXELS = 2048 * 2048  # of a detector. One layer of DETR's attention then takes 0.5 GB.
MAX_TF_FRAMES = 1024  # of a TF tree: 64 vehicles with 16 each

# A geometry that is given to the ray tracer
MAX_FACES = 20_000  # polygons. The time of a search grows with these three.
MAX_EDGES = 40_000  # that diffract
MAX_CROWNS = 2_000  # of trees
MAX_TERRAIN_NODES = 2_048  # along each axis, which take 34 MB

# Tables, lists and pictures
MAX_TEXT_BYTES = 256 << 20  # AirSim logs 15 MB an hour for a vehicle at 20 Hz.
MAX_ROW = 100_000  # characters. The phases of 1024 antennas take 26,000 with all their digits.
MAX_LINES = 2_000_000  # A day of one vehicle at 20 Hz has 1.7 million.
MAX_PICTURE_BYTES = 128 << 20  # MAX_PIXELS take 106 MB as PPM.
MAX_JPEG_HEADER = 1 << 20  # bytes. EXIF takes at most 64 kB, and a colour profile rarely more.
MAX_JPEG_SCANS = 100  # libjpeg's progressive images have 10. Each is a pass over every pixel.
MAX_POSE_BYTES = 48 << 20  # An hour of TUM's rows at 100 Hz takes 36 MB.
MAX_POSE_LINES = 500_000  # That hour has 360,000.
MAX_CALIBRATION_BYTES = 64 << 10  # of KITTI's calib.txt, which has five lines
MAX_LIST_BYTES = 8 << 20  # of scans' times: seven hours at 10 Hz

# Files of points. A scan of 128 by 2048 with all of Ouster's fields has 2.4 million values in 13 MB.
MAX_CLOUD_BYTES = 96 << 20  # of a file, and of what it unpacks to
MAX_TEXT_VALUES = 16_000_000  # of a file that is text: MAX_POINTS with four each
MAX_CLOUD_HEADER_BYTES = 64 << 10  # A usual header has a dozen lines.
MAX_POINT_VALUES = 4096  # of one point. PCL's longest descriptor has 1980.
MAX_LIST_VALUES = 1 << 17  # of a PLY's lists, which are read one by one. PCL's range grid has 128 by 1024.

# AirSim, DAIR-V2X, DeepSense and SynthSoM
MAX_AIRSIM_SETTINGS_BYTES = 2**19  # A vehicle with five sensors and three cameras takes 3 kB.
MAX_AIRSIM_PIXELS = 2**24  # twice those of a 4K image
MAX_DAIR_INDEX_BYTES = 32 << 20  # A frame takes 700 bytes.
MAX_DAIR_FRAMES = 50_000  # of an index. Both sides together have 38,845.
MAX_DAIR_FILE_BYTES = 256 << 10  # of a frame's labels, each of which takes 400, or of a calibration
MAX_DAIR_BATCH_FRAMES = 6000  # Ten minutes. The sample's batch has 103.
MAX_DEEPSENSE_ROWS = 200_000  # of a table or an array. The largest scenario that we know of has 7,012.
MAX_DEEPSENSE_ARRAY_BYTES = 128 << 20  # That many sweeps of float64 take 102 MB.
MAX_DEEPSENSE_LABEL_BYTES = 64 << 10  # MAX_OBJECTS lines with all their digits take 32 kB.
MAX_DEEPSENSE_SWEEP_BYTES = 64 << 10  # A sweep with all its digits takes 1.7 kB.
MAX_ZIP_RATIO = 50  # DeepSense's text packs to a half, a table alone to a twentieth, and images not at all.
MAX_SYNTHSOM_SNAPSHOT = 10**7  # Six days. Its runs have 1500.

# Wireless InSite and ViWi
MAX_INSITE_PROJECT_BYTES = 2**26  # of one file, which holds some 300,000 faces
MAX_INSITE_GEOMETRY_BYTES = 2**28  # of all features together
MAX_INSITE_CORNERS = 1000  # of a face. A traced outline of a building has up to a few hundred.
MAX_INSITE_POLES = 256  # transmitters, each of which becomes a part of the site file
MAX_INSITE_LISTING_BYTES = 2**30  # some 250,000 receivers with 25 paths each
MAX_INSITE_PART_BYTES = 2**22  # of a listing's header, or of one receiver's paths
MAX_INSITE_RECEIVERS = 1_000_000  # of a listing that is read in parts
MAX_P2M_BYTES = 2**26  # of a file that is parsed whole: some 16,000 receivers with 25 paths each
MAX_P2M_RECEIVERS = 200_000  # likewise
MAX_MATLAB_VALUES = 2**23  # in a file. A depth map of 1920 x 1080 x 4 fits; ViWi's has a third of that.
MAX_VIWI_USERS = 50_000  # ten times ViWi's
MAX_VIWI_ENTRIES = 2**17  # of one channel. ViWi's default has 128 by 32.

# `som simulate`. San Francisco, Sionna RT's largest city, has 1 MB of XML, 4,735 shapes and 8 MB of meshes.
MAX_XML_BYTES = 16 << 20  # of a scene
MAX_SCENE_SHAPES = 50_000  # ten times San Francisco's
MAX_MESH_BYTES = 256 << 20  # of all shapes together
MAX_SCENE_TRIANGLES = 4_000_000  # likewise
MAX_SCENE_OFFSET = 1e5  # m from the origin, where a mesh's single precision is down to a centimetre
MAX_FILE_TRACKS = 200_000  # of a CSV file: MAX_LINES at ten rows each
MAX_TRACKS_DURATION = 86_400.0  # s, of all a file's cases together
MAX_JUNCTION_FRAMES = 6000  # ten minutes, which take about 15 GB

# `som coverage`
MAX_COVERAGE_CELLS = 250_000  # in the map's square: 0.4 m cells at the default range
MAX_COVERAGE_RANGE = 150.0  # m, which leaves a margin within the terrain's square
MAX_SCANS = 60_000  # 20 minutes of five sensors at 10 Hz, which take about as long on one core
MAX_COVERAGE_DURATION = 1200.0  # s that may be chosen from a longer bag


def check_count(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise OverLimit(f"{count} {things} are more than the limit of {limit}")
