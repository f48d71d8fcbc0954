# Every node's parameters, at their defaults. Copy this file, keep the lines that you change,
# and pass it as params:=FILE to a launch file or as --params FILE to `som`.

/**/camera_frontend:
  ros__parameters:
    confidence: 0.0           # the least score of a detection; 0 is the detector's own, or 0.3
    send_image: false         # add the 224 x 224 image that ResNet schemes take
    rectified: false          # the images are undistorted already; set for a topic named ..._rect
    device: "cpu"             # where its network runs: cpu or cuda
    detection_period: 0.35    # beside depth or LiDAR, the least time between detections, in s; optical flow fills in
    detector_time: 0.0        # for a replay: how long the detector takes on the pole, in s
    vehicle_classes: "2, 3, 5, 7"  # the numbers of road vehicles' classes in another stack's detections

/**/depth_frontend:
  ros__parameters:
    max_range: 50.0           # depths beyond this are ignored, in m
    scale: 1.0                # corrects a camera that breaks REP 118's units
    send_image: false         # add the 224 x 224 map that ResNet schemes take
    rectified: false          # the images are undistorted already; set for a topic named ..._rect

/**/scan_frontend:
  ros__parameters:
    max_range: 150.0          # farther points are dropped, in m

/**/csi_frontend:
  ros__parameters:
    codebook_size: 64         # B, the beams of eq. 2
    major_beams: 2            # G, the beams that eq. 3 keeps
    snr: 10.0                 # rho of eq. 2, for CSI of mean power 1

/**/beam_predictor:
  ros__parameters:
    scheme: "default"         # a scheme's name, or your own as module:Class
    model: ""                 # the scheme's model file, if not the bundled one
    scheme_settings: ""       # a YAML file of your own scheme's settings
    horizon: 0.0              # how far ahead, in s; 0 is the site's slot
    max_wait: 0.04            # how long to wait for a sensor, in s
    max_angle_std: 0.0        # a less certain beam is invalid, in rad; 0 is the array's own limit
    send_tracks: true         # publish every road user's track once a slot
    device: "cpu"             # where its network runs: cpu or cuda

/**/lidar_frontend:
  ros__parameters:
    voxel_size: 0.3           # in m; grows to keep within 50 kB
    ground_clearance: 0.3     # lower points are ground, in m
    min_range: 2.5            # used if the site gives no body, in m
    max_range: 120.0          # farther points are dropped, in m
    max_wait: 0.05            # how long a scan waits for odometry, in s
    deskew: true              # use per-point times; turn off if the driver has already

/**/channel_model:
  ros__parameters:
    scheme: "default"         # a scheme's name, or your own as module:Class
    model: ""                 # the scheme's model file, if not the bundled one
    scheme_settings: ""       # a YAML file of your own scheme's settings
    max_skew: 0.06            # scans this far apart are a pair, in s
    max_wait: 0.08            # how long to wait for the other end, in s
    rain_rate: 0.0            # rain along every path, in mm/h
    horizon: 0.0              # how far ahead the paths are, in s
    device: "cpu"             # where its network runs: cpu or cuda
