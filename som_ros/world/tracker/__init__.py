"""One multi-target tracker for every road user and every sensor.

What each sensor measures:
- LiDAR, depth camera: the sides of a body that face the sensor, the rays that just pass it, its top and the
  ground under it.
- Camera, or another stack's boxes: each edge of a box that neither the image's border nor a nearer box cuts.
- Another stack's 3D detections: all four sides, the top and the bottom.
- Broadcast position: the antenna, plus a bias that is the vehicle's own and changes over 30 s.
- CSI: the direct path's sine at the sub-6 GHz array.
- Beam report: the direction, in azimuth and elevation, that explains the reported powers.

A track has a position, a velocity, an acceleration, a heading, a yaw rate and a size. It moves at a nearly
constant acceleration and yaw rate, does not slip sideways, and stays where it brakes to a halt. Until it has
moved it has no heading. An outline that stays just the same is taken as standing. Each frame is associated
once. A track takes all the outlines that its box holds and that make one body together, or one camera box by
global nearest neighbours.

A measurement is applied at its own stamp, and each part of a sweep at its own time. The state is carried back
to that time, and what may have happened since is added to the measurement's noise. So a measurement that is a
second late adds little.

A track ends after 0.65 s in view without a detection, or three frames of a slow sensor. Out of view, or
behind something that the sensor does detect, it lasts 2.5 s if it moves and a minute if it stands. A slow or
late sensor's period and latency are added to the 2.5 s. At most 512 are kept. The road is the terrain of the
range sensor that sees farthest. Without one it is a plane through `road_height`, whose slope is estimated.

The limits are:
- Two CSI arrays do not triangulate. A vehicle with no range follows one of them, and the other's bearings
  only correct the hypotheses that follow a track.
- With CSI alone, the distance between the two arrays adds an error that grows as the vehicle nears. It is in
  `angle_std`.
- A clock's error looks like an antenna further along the roof, so it is learned only from many vehicles.
"""
