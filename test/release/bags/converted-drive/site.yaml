format_version: 1
name: drive
frame: map
source: {kind: unknown, description: ''}
v2x:
  carrier: 28000000000.0
  terminals:
    ego:
      frame: base_link
      antenna: [1.2, 0.0, 2.2]
      lidar:
        position: [1.2, 0.0, 2.0]
        rpy: [-0.0, 0.02, 1.5]
    receiver:
      frame: base_link
      antenna: [0.0, 0.0, 0.0]
      pose:
        position: [95020.0, 61003.0, 43.0]
        rpy: [0.0, 0.0, 0.0]
  links: []
  independent_scans: false
