format_version: 1
name: v2x
frame: utm_local
origin: {latitude: 33.42, longitude: -111.93}
source: {kind: simulated, description: 'made up, Straße: 1', site_id: 7, seed: 3}
v2x:
  carrier: 28000000000.0
  terminals:
    ego:
      frame: ego/base
      antenna: [1.0, 0.0, 2.0]
      lidar:
        position: [0.1, -0.2, 7.5]
        rpy: [0.01, 0.4, 1.5]
        frame: top
      body:
        center: [1.4, 0.0, 0.75]
        size: [4.6, 1.85, 1.5]
    mast:
      frame: base_link
      antenna: [0.0, 0.0, 6.0]
      lidar:
        position: [0.1, -0.2, 7.5]
        rpy: [0.01, 0.4, 1.5]
      pose:
        position: [0.1, -0.2, 7.5]
        rpy: [0.01, 0.4, 1.5]
        frame: mast_foot
    sign:
      frame: base_link
      antenna: [0.0, 0.0, 3.0]
      pose:
        position: [0.1, -0.2, 7.5]
        rpy: [0.01, 0.4, 1.5]
  links:
  - [ego, mast]
  - [sign, ego]
  independent_scans: true
