format_version: 1
name: junction-100
frame: map
source: {kind: simulated, description: 'junction, crossing, tape-measure site file;
    6 to 10.5 s, thinned', site_id: 100, seed: 0}
rsu:
  name: rsu
  slot: 0.1
  road_height: -0.737
  camera:
    position: [40.278, 4.311, 4.063]
    rpy: [0.007, 0.282, 2.239]
    position_accuracy: 0.1
    rpy_accuracy: 0.035
  detector: bundled
  lidar:
    position: [39.988, 4.33, 3.622]
    rpy: [-0.01, 0.042, 2.296]
    position_accuracy: 0.1
    rpy_accuracy: 0.035
  csi_array:
    position: [40.205, 3.881, 4.214]
    rpy: [0.016, 0.184, 2.236]
    position_accuracy: 0.1
    rpy_accuracy: 0.035
    antennas: 4
    spacing: 0.5
    carrier: 3500000000.0
    phase_accuracy: 0.349
  beam_array:
    position: [40.535, 4.177, 4.391]
    rpy: [-0.012, 0.182, 2.287]
    position_accuracy: 0.1
    rpy_accuracy: 0.035
    antennas: 128
    spacing: 0.5
    carrier: 28000000000.0
    rows: 8
    beams: 32
    elevation_beams: 8
    transmit_power: 23.0
    bandwidth: 400000000.0
    noise_figure: 10.0
  clock_accuracy: 0.01
