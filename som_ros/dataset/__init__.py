"""Bags as aligned samples in ordinary files, for users' own training.

A sample is one link at one time: what the sensors had at `stamp_ns`, and the truth at `target_ns`. A link
runs from a pole to a connected vehicle, or between two terminals whose paths were traced. A bag needs
`truth/...` topics or beam sweeps. With neither paths nor sweeps, only vehicles within 100 m and 60 degrees of
broadside give samples.

- Targets are the times at which the truth was recorded, so beams and paths are never interpolated. The stamp
  is `--horizon` earlier. By default that is what `som eval` takes: the site's own for beams, and 0 for other
  links.
- Each input is the message nearest to the stamp, after the site file's `clock_offsets`. It is at most
  `--max-age` old, 0.25 s by default. It may be stamped later by a quarter of the slot, or of the horizon if
  that is shorter and not 0.
- Stamps decide, and not times of arrival. A live node may not have a slow sensor's message yet; `som eval`
  does model that.
- An input that cannot be decoded is null, and the command says how many were. A sample with no message in
  reach is left out.

Other stacks' detections, beam reports of a few beams, and poses that only TF carries are not written.

15 s of a simulated junction with five LiDARs, a bag of 350 MB, gave 3,795 samples in 575 MB, most of it
clouds. That took 42 s of one core of an AMD EPYC. Frames are written as they are read, and the lines of all
samples stay in memory until the end.
"""
