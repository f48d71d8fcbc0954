"""AirSim's recordings, and the bags of its ROS 2 wrapper.

The bag's frame `map` is east-north-up from AirSim's origin, with each vehicle's spawn point added. Stamps are
the log's `TimeStamp`, never the wall-clock time in an image's name. Its topics hold:
- `<vehicle>/odom`: the poses. Velocities come from poses and stamps; the summary says if `Speed` disagrees.
- `<vehicle>/points`: the vehicle's LiDAR, in its own frame. A second one goes to `<vehicle>/<sensor>/points`.
- `<vehicle>/<camera>/image_raw/compressed`, `.../camera_info`: `Scene` images. A wrapper's become JPEG.
- `<vehicle>/<camera>/depth/...`: `DepthPlanar` or `DepthPerspective` floats, as planar depth up to 65.535 m.
- `tf_static`: those cameras' mounts, where the settings give them and no gimbal turns them.
- `camera/...`, `depth/...`: the roadside unit's camera.
- `csi`, `truth/paths`, `truth/vehicles`: the paths of `--insite`.

Other image types and 8-bit depth are skipped. A PFM file whose name has no image type needs `--depth planar`
or `--depth perspective`, and one from the 1.2.0 Python client needs `--flip-depth`. A log without poses gives
odometry in the vehicle's own frame, with only the speed; it replays, and every answer says `no pose`.

The roadside unit is the first external camera, or vehicle that never moves, whose camera is 2.5 to 50 m above
the road. Choose another with `--rsu NAME` or `--rsu NAME/CAMERA`, or none with `--rsu none`. Its arrays are
level and face as the camera does. AirSim's z = 0 is not the road, so the road's height is measured in the
depth images, or else taken from the cars or `--road-height`. All of this is in the bag's `site.yaml`.

Sizes are checked before a file is read. `settings.json` may have 512 KiB, or 32,768 characters if it has
comments. A log may have 256 MiB and 256 vehicles, a PFM file 16.7 million pixels, and a paths file 64 MiB and
200,000 receivers, with 4 MiB for one. An image or scan that is past its limit, or not as its header says, is
skipped and named.

The tests read real car logs of versions 1.1 to 1.4, AirSim's example settings, a PFM file, an appended .asc
cloud, six .p2m paths files and two InSite projects. Only made-up files have tested logs with several vehicles
or cameras, Cosys-AirSim, external devices, gimbals, GPU LiDARs, roadside units, perspective depth, per-scan
clouds and both wrappers' bags.
"""
