"""The `junction` scenario: poles and vehicles with every sensor, and ray-traced millimetre waves.

- Layout: the id modulo 4 gives a crossing, a T-junction, a roundabout or a bend. Arms are 130 m long, skewed
  and curved, with one to three lanes each way. A roundabout has one.
- Ground: a fifth of the sites are level. The rest slope by up to 10%, some with a crest or a dip. Kerbs are
  12 cm high.
- Buildings: concrete, brick, marble, glass, wood and metal, with bays, recesses, balconies and shop fronts.
- Kerbside: trees, lamp posts, signs, signals, bus shelters, gantries and parked cars. Nothing hangs under
  4.6 m over the road.
- Poles: 4 to 8 m high, on a corner or looking along or across the road. Up to three more stand 20 to 70 m
  from the first, and see its road from another side.

SUMO drives the traffic, with signals, queues, turns and lane changes. A lane receives 370 vehicles an hour at
signals, 400 where drivers give way, and 800 on a bend. Of these 56% are cars, 18% vans, 10% buses, 8% lorries
and 8% cyclists. People walk and cross. These figures are assumed for a busy bus corridor, not counted. Buses
and lorries are 3.0 to 4.4 m high. About 1% of trips would run into another body, and are left out.

Half of the motor vehicles are connected, and four of those carry a LiDAR. An antenna stands 10 cm above any
part of its roof. A lorry's is on the cab, below the top of its box.

Blockage comes in bursts, and ten seconds may have none. So the traffic is drawn up to 20 times, until tall
vehicles cut 14% of the first pole's links. A recording thus has more blockage than the street's average, and
its traffic depends on `--frames`. With `--tracks` or in a narrow street, no draw may reach that share.

Its sensors are:
- `camera/...`: 960 x 540 pixels, 100 degrees wide, JPEG.
- `depth/...`: a stereo camera's, to 20 m, with 10% of holes. Its error is 0.2 m at 10 m and grows with the
  square of the range.
- `points`: the pole's LiDAR: 64 rings from -35 to 5 degrees, 900 columns, 2 cm of noise, 120 m.
- `csi`: 3.5 GHz, 64 subcarriers over 80 MHz with 6 null. The array is a line of 4 or 8, or one or two rows of
  four crossed pairs.
- `position`: 10 Hz, 50 to 100 ms late, with 1 to 2 m of error in the plane that drifts over 30 s.
- `beam/report`: twice a second for each vehicle, the four strongest beams of a noisy sweep. `som eval`
  withholds them.
- `<vehicle>/points`: the crossroad's LiDAR, swept over 100 ms while all moves, with each point's time.
- `<vehicle>/odom`: 50 Hz, with an error that drifts over 20 s: 0.3 m along the road, 0.1 m in height,
  0.5 degrees of yaw and 0.2 degrees of tilt.

The vehicle sounds at 23 dBm, to sector elements with a noise figure of 7 dB. The radio adds distortion at
-30 dB, a common phase, up to 100 ns of timing offset, 1 dB of gain imbalance, a filter's ripple, gain control
and 10-bit quantisation. It loses 2% of soundings, and all under -5 dB of SNR.

What it lacks:
- Nothing is refracted, so foliage, glass and people are opaque at both carriers. A shadow that only two edges
  could reach is too deep, and the open edges of a mesh do not diffract. There is no rain or gas.
- Camera, LiDAR and CSI fire on one grid of 100 ms, with constant latencies. Their clocks' offsets can
  therefore be read from the stamps, which no real pole allows. A method must not do so.
- Positions state their true accuracy and are never lost. Odometry's error is bounded, as that of a vehicle
  with a map.
- Road users appear and vanish at the ends of the streets, or of a track file's view. That can be within 35 m
  of a pole.
- People may walk through street furniture. The pictures are flat-shaded, so they cannot judge a detector for
  real cameras.
"""
