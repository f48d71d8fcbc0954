format_version: 1
name: deepsense-2
frame: map
origin: {latitude: 33.42, longitude: -111.93}
source: {kind: measured, description: 'DeepSense 6G, scenario 2'}
rsu:
  slot: 0.125
  horizon: 0.0
  road_height: 0.0
  beam_array:
    position: [0.0, 0.0, 1.5]
    rpy: [0.0, 0.0, -0.0044]
    antennas: 16
    spacing: 0.5
    carrier: 60000000000.0
    beams: 64
    codebook: beams.csv
