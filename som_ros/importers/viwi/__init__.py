"""ViWi's still frames and ray tracing, as drives past a roadside unit (MMFF-Net V-A).

These files are read:
- `cam_<id>_<x>_<y>[_<flag>].jpg` or `.png`: images, copied as they are. Blockage flags are only counted.
- The same names as `.mat`, with `depth` anywhere or nowhere in them: depth maps, which are optional.
- `<s>.Loc.mat`, `<s>.<bs>.DoD.mat`, `<s>.<bs>.CIR.mat`, and `<s>.params.mat` if there: raw paths, the first
  choice.
- `wireless_dataset.mat`: the generator's channels, for antennas along x at half a wavelength. Up to 6 paths
  are resolved from each.
- `cam_<id>_<x>_<y>_sub6.mat`: the authors' 64 beam energies. Their two highest peaks become plane waves, so
  this CSI only approximates theirs.

An image is paired with the wireless user within 2 cm of it. A bag has one station and one camera: by default
the station whose camera has the most images, or, where cameras share a station, the one that faces the road.
`--bs` and `--camera` choose others, and `--wireless` names data that lies elsewhere.

What they state is taken as follows:
- `carrier_freq` in `params.mat`: the beam array's carrier, with any form of wireless data. A value that is
  not in Hz is refused.
- `transmit_power`: taken off the raw paths' powers, in dBm.
- `num_BS`: with several stations, each has the camera of its number.
- `user_grids`: not needed, as `Loc` gives each user's place. Any other array of numbers is listed as skipped.
- Raw paths: degrees, seconds and dBm. Delays outside 0 to 1 ms and zenith angles outside 0 to 180 degrees are
  refused.
- Places: metres. One over 10 km from the origin is refused.
- Precision: any of MATLAB's real number types.

Declared sizes are checked before a file is read. A v5 to v7 `.mat` file may have 64 MiB, packed or unpacked,
and 8.4 million values. A station may have 50,000 users. A generated channel may have 1,024 antennas or
subcarriers and 131,072 values. Only `wireless_dataset.mat` and the beam energies are read as v7.3.
"""
