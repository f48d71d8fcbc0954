format_version: 1
name: rsu
frame: utm_local
origin: {latitude: 33.42, longitude: -111.93}
source: {kind: simulated, description: 'made up, Straße: 1', site_id: 7, seed: 3}
rsu:
  slot: 0.05
  horizon: 0.2
  road_height: 1.25
  camera:
    position: [0.1, -0.2, 7.5]
    rpy: [0.01, 0.4, 1.5]
    frame: pole
  detector: yolo.onnx
  depth:
    position: [0.1, -0.2, 7.5]
    rpy: [0.01, 0.4, 1.5]
  csi_array:
    position: [0.1, -0.2, 7.5]
    rpy: [0.01, 0.4, 1.5]
    frame: pole
    antennas: 4
    spacing: 0.45
    carrier: 5900000000.0
    phase_offsets: [0.0, 0.3, -1.2, 2.0]
    reversed: true
    conjugated: false
  beam_array:
    position: [0.1, -0.2, 7.5]
    rpy: [0.01, 0.4, 1.5]
    frame: pole
    antennas: 16
    spacing: 0.55
    carrier: 60000000000.0
    beams: 8
    codebook: beams.csv
