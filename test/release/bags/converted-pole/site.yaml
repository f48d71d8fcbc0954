format_version: 1
name: pole
frame: map
source: {kind: unknown, description: ''}
rsu:
  slot: 0.1
  road_height: 0.0
  camera:
    position: [-2.784, -10.246, 6.972]
    rpy: [-0.0121, 0.6299, 1.573]
  detector: bundled
  depth:
    position: [-2.784, -10.246, 6.972]
    rpy: [-0.0121, 0.6299, 1.573]
  csi_array:
    position: [-2.534, -10.246, 7.272]
    rpy: [0.0195, 0.3037, 1.5611]
    antennas: 8
    spacing: 0.5
    carrier: 3500000000.0
  beam_array:
    position: [-2.934, -10.246, 7.222]
    rpy: [-0.0126, 0.3267, 1.5787]
    antennas: 32
    spacing: 0.5
    carrier: 28000000000.0
    beams: 64
