"""Anyone's ROS 1 or ROS 2 bag.

- Topics are found by type. Where several could be meant, the command lists them and the option to choose
  with.
- Mounts come from TF, in `map` or else TF's root. Poses come from odometry in that frame, or else from TF. A
  fixed frame that hangs from the vehicle, as KISS-ICP's does, is found too.
- A sensor whose frame TF does not know gets a guessed mount, with a wide `position_accuracy` and
  `rpy_accuracy`: correct all of them together. One whose frame TF knows but cannot connect is refused in
  replay until the site file names that frame.
- Robots with a TF topic each are kept apart. A cloud in `odom` or `base_link` is placed through TF.
- A fixed camera, detections, CSI or positions make a roadside unit. A vehicle's camera and a camera's cloud
  are skipped.
- Cameras, depth cameras and CSI arrays that TF places apart become further sensors, named after their topics.
  To choose them and their order, repeat `--image`, `--depth`, `--csi` or `--detections`. A `Detection2DArray`
  goes with the camera of its frame.
- A roadside unit's fixed LiDARs feed its beams, and are terminals too. `--pole-points` names one in a bag
  that has nothing else of a pole.
- Each other LiDAR's carrier becomes a vehicle. A single one gets a link to a fixed point, which `--receiver`
  places. Raw LiDAR packets must be decoded to `PointCloud2` first.
- A stamp of zero becomes the time of recording.
- A damaged bag of our own keeps its site file and topics.
"""
