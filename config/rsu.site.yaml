# A roadside unit's site file. Lengths are in metres, angles in radians and frequencies in Hz.
format_version: 1
name: high-street-north
frame: map                          # Positions are published in this frame. Its z axis is up.

rsu:
  slot: 0.1                         # Seconds from one beam to the next, and the default horizon.
  road_height: 0.0                  # The road's z under the pole. Its shape is estimated.

  # Every mount looks along its own x axis. rpy is roll, pitch (positive is down) and yaw.
  # Leave out a camera that you do not have.
  camera: {position: [0.0, 0.0, 6.0], rpy: [0.0, 0.45, 1.5708]}
  depth: {position: [0.0, 0.0, 6.0], rpy: [0.0, 0.45, 1.5708]}
  # lidar: {position: [0.0, 0.0, 5.5], rpy: [0.0, 0.0, 1.5708]}
  # Further sensors have names, and topics under them. See docs/sensors.md.
  # other_cameras: {south: {position: [0.0, 0.0, 6.0], rpy: [0.0, 0.45, -1.5708]}}
  # detections: {radar: {position: [0.0, 0.0, 5.0], rpy: [0.0, 0.1, 1.5708]}}
  # If its driver publishes TF, add the frame that you measured, as in `child_frame: camera_link`.
  # Any mount may state its errors' deviations, as in `position_accuracy: 0.1, rpy_accuracy: 0.035`.
  # Those are a tape measure's, and hold where none is stated.
  # clock_offsets: {camera: 37.0}   # Seconds by which a source's stamps run ahead.
  # clock_accuracy: 0.01            # The deviation of what is left.
  # detector: yolo.onnx             # From `som export`. Paths are relative to this file.

  # An array's rows lie along its y axis. Spacing and elements are in wavelengths. See docs/arrays.md.
  csi_array:
    position: [0.25, 0.0, 6.3]
    rpy: [0.0, 0.2, 1.5708]
    antennas: 8
    spacing: 0.5
    carrier: 3.5e9
    # For any other shape, each antenna's place and, on a dual-polarised panel, its slant:
    # elements: [[0, 0, 0], [0, 0, 0], [0, 0.5, 0], [0, 0.5, 0], [0, 1, 0], [0, 1, 0], [0, 1.5, 0], [0, 1.5, 0]]
    # slants: [0.785, -0.785, 0.785, -0.785, 0.785, -0.785, 0.785, -0.785]
    # phase_accuracy: 0.35          # The deviation of each antenna's phase error.
    # `som calibrate` finds these, and corrects the mounts and the clocks.
    # phase_offsets: [0, 0, 0, 0, 0, 0, 0, 0]
    # reversed: true                # Antenna 0 is on the left, looking along broadside.
    # conjugated: true
  beam_array:
    position: [-0.15, 0.0, 6.25]
    rpy: [0.0, 0.2, 1.5708]
    antennas: 32
    spacing: 0.5
    carrier: 28e9
    beams: 64                       # A DFT codebook of this size, unless the next line names yours.
    # codebook: beams.csv
    # rows: 4                       # For a planar array. `antennas` counts those of all rows.
    # elevation_beams: 4            # Rows of `beams` in its DFT codebook.
    # transmit_power: 23            # dBm
    # bandwidth: 400e6
    # noise_figure: 10              # dB, of the vehicle's receiver
