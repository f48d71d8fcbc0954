"""DAIR-V2X-C: a pole and a car at real crossings, with the labels of its authors.

The site's frame has the axes of the data set's world, and starts on the road under the pole's LiDAR. The site
file's `source` gives that origin, and says what is simulated. The pole is the `rsu`, and also a fixed
terminal that is linked to `car`. Its array is that of a simulated junction, with 16 by 8 elements at 28 GHz.
It sits at the LiDAR, faces along the scans' x axis and is tilted down by 10 degrees.

With the car's side alone, the truth is the car's labels, nothing broadcasts, and the link goes to a point
beside the middle of the drive. A side that has poses but no scans is an end without a LiDAR, and the link's
answers are degraded.

The conversion corrects these faults of the files. The figures are of the data set's example, 5 s of batch 0.

- The pole's frame is virtual, and starts 1.7 m above the road. The LiDAR is the place from which its returns
  follow each other in even steps of direction, 7.16 m up. If a scan's order does not show it, 7 m is assumed,
  with an accuracy of 1.5 m.
- The pole's `virtuallidar_to_camera` is no rotation. Its product with `cam_K` is factored into a pose and a
  pinhole, which drops a skew of 6 pixels at most. The distortion `cam_D` is not used.
- The pole's images show the traffic about 0.18 s earlier than its scans. The lag is fitted to each batch's
  labels. With `--detector`, it becomes the camera's entry in `clock_offsets`.
- The car's scans are deskewed to the end of their sweeps, but stamped and posed at the start. Each point is
  put back as it was measured, if the rings show that. They then meet the pole's scans within 0.4 m and
  0.5 degrees, where they were up to 1.1 m and 2 degrees off.
- `relative_error` and `system_error_offset` shift the pole by 0.93 m in some frames. They are counted and not
  applied, since the pole does not move and its scans fit the car's worse with the shift.

The limits are 32 MiB and 50,000 frames for data_info.json, 256 KiB and 8,192 values for a file of labels or a
calibration, 300 labels in a frame, and 6,000 frames in one side of a batch.
"""
