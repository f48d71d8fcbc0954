"""`som coverage`: power, best beam and time blocked over the road.

All scans build one scene, and what moved is taken out. The ray tracer finds the paths to each cell's centre,
and they add in power. Ten times a second, the tracker's boxes are tested against each direct way. A vehicle
does not block the cell that it stands on. If no pole has a range sensor, the scene's own boxes serve.

A cell is unknown if over `--max-unseen` (2 m) of its direct way is unseen, and so is a power or a gain whose
strongest path is. A mount well above the LiDAR needs more: raise it if you know that space to be empty.

- The panel is deaf behind, so cells there get only echoes, even with a line of sight.
- At most 250,000 cells and 60,000 scans are taken. `--duration` takes the start of a longer bag. Beyond two
  minutes, traffic is sampled more sparsely.
"""
