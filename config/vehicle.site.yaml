# A vehicle's site file. Lengths are in metres, angles in radians and frequencies in Hz.
format_version: 1
name: test-car
frame: map                          # All vehicles must share it. Odometry is in it, or TF leads there.

v2x:
  carrier: 28e9
  terminals:                        # Other vehicles need no entry.
    ego:                            # Its name on the air: give each vehicle its own.
      # Mounts are in this frame. Odometry or TF places it.
      frame: base_link
      antenna: [1.2, 0.0, 2.0]
      lidar: {position: [1.4, 0.0, 1.9], rpy: [0.0, 0.0, 0.0]}
      # If its driver publishes TF, add the frame that you measured, as in `child_frame: os_sensor`.
      # lidar: {frame: velodyne_top}                      # Or take it from TF.
      # clock_offsets: {lidar: 37.0}                      # Seconds by which its stamps run ahead.
      # A mount may state its errors' deviations, as in `position_accuracy: 0.1, rpy_accuracy: 0.035`.
      # antenna_accuracy: 0.1                             # Likewise for the antenna's place,
      # clock_accuracy: 0.01                              # and for the stamps.
      body: {center: [1.4, 0.0, 0.75], size: [4.6, 1.85, 1.5]}
      # pose: {position: [120, 40, 0], rpy: [0, 0, 0]}    # For a fixed unit, in place of odometry.
  # links: [[ego, car7]]            # Without this, there is a link to every vehicle that is heard.
