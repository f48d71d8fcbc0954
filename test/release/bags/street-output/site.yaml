format_version: 1
name: street-302
frame: map
source: {kind: simulated, description: street, site_id: 302, seed: 0}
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
    phase_offsets: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
    reversed: false
    conjugated: false
  beam_array:
    position: [-2.934, -10.246, 7.222]
    rpy: [-0.0126, 0.3267, 1.5787]
    antennas: 32
    spacing: 0.5
    carrier: 28000000000.0
    beams: 64
