"""`som calibrate`: the running unit's estimator over a bag, and the site file that follows from it.

1. The road. The largest plane below each depth camera, in the median of 21 images, gives its height, roll and
   pitch. A colour camera within 0.3 m is moved with it. A mount whose stated accuracies agree with the plane
   is left as it is.
2. The CSI alone gives each antenna's phase up to a ramp and, from the order of its echoes, its sign.
3. A first pass of the tracker, without the arrays, follows the traffic.
4. A search over each array's yaw, clock, ramp and antenna order finds where its directions best match that
   traffic.
5. Further passes take every sensor, until one ends where it started. Each starts at the last one's estimate
   with none of its evidence, so the recording counts once. Images and scans go through their front-ends once.

A mount may be off by a few times its stated accuracy, a depth camera by any height and pitch and 30 degrees
of roll, a sub-6 GHz array's yaw by 30 degrees and the millimetre-wave array's by 20. A clock may be off by
1 s for CSI, and 0.4 s for reports.

A value that is stated as exact, as all of a simulated street's are, is kept unless the recording clearly
contradicts it. The arrays' yaws, the phases, and a depth camera's height and tilt are estimated even then.

The limits are:
- An antenna off the middle of its roof looks like a yaw: 0.2 m at 11 m is 1 degree. Many vehicles, and passes
  both ways, average it out. Beam reports take it out of the beams, as they tie the two arrays to each other.
- A clock that is under 0.2 s off looks like an antenna further along the roof. It takes many vehicles, or
  turns and stops, to show.
- Near broadside a phase ramp and a yaw look alike. With large offsets the yaw alone is good to a degree or
  more, and the bearings that the two give together to less. Use both or neither. Small offsets are taken to
  have a small ramp, unless the bearings show otherwise.
- Without echoes, reversal and conjugation look alike. The command says so and blames the antennas' order. The
  angles are then right, but an echo that appears later could be taken for the direct path.
- Only broadcast positions show a yaw of the whole pole. Without them, sensors that disagree share the
  correction by their accuracies. An array that states none takes most of it.
- Where the road gives a camera's tilt, its slope and camber go into that. The deviation allows for a gradient
  of 3%.
- Detections and scans that arrive in the site's frame have no mount to correct, so the other sensors are
  aligned with them.
- The `v2x` section is kept as it is, a pole's own terminal too.
- Antennas' coupling, and the phases between a panel's rows and polarisations, are not estimated.
"""
