"""DeepSense 6G: measured sweeps, GPS and boxes.

- The scenario, in a table's path or in the paths of its rows: several need `--scenario`. Two different power
  files of one name are refused.
- Times, under `time_stamp`, `time_stamp[UTC]` or `timestamp`: used, unless `--rate` is given:
  `['16-45-05-799']`, `16:45:05-799000` or `16:45:05.799`. Any other form needs `--rate`.
- No times, as in arrays and a task's shuffled tables: `--rate`, or 10 Hz, by the power files' numbers or the
  arrays' rows, so that missing sweeps leave gaps. An index gives its times to tables, but not to arrays.
- Passes, under `seq_index`: used. Without it, a jump of 5 m starts a pass.
- A window, such as `unit2_loc_1` and `unit2_loc_2`: the newest is used. In the 2022 challenge it is still
  older than the sweep, and the summary says by how much. The scenario's own index, under `--tables`, takes
  its place.
- Positions: latitude, then longitude, in degrees. `unit2_loc_cal` is used where there is one, unless
  `--raw-gps`. Arrays of float32 are refused.
- The roadside unit's position: the site's origin. One that strays by over 10 m is refused.
- Powers: linear; dB are refused if they are negative. A row with a NaN is skipped.
- Beam order: the native ids, 1 to 64. The arrays' order is reversed, and is put right. Labels that are not
  their sweep's strongest beam are counted.
- Boxes, under `unit1_bbox`: corners in pixels, or files of YOLO labels, which are scaled to their image. They
  join arrays through an index, lined up by the best beams.
- Images: copied, turned upright if EXIF says so, and used if `--detector` names one.
- LiDAR, radar and other columns: skipped, and named in the summary.

YOLO labels and the layouts of scenarios 31 to 34 are tested only on made-up files. A table or array may have
200,000 rows, and a `.zip` may unpack to 50 times its size.
"""
