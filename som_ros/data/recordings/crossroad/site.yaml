format_version: 1
name: crossroad-301
frame: map
source: {kind: simulated, description: 'crossroad, high density', site_id: 301, 
    seed: 0}
v2x:
  carrier: 28000000000.0
  terminals:
    car0:
      frame: base_link
      antenna: [-0.915, 0.123, 2.0]
      lidar:
        position: [0.0, 0.0, 2.074]
        rpy: [0.0, 0.0, 0.0]
      body:
        center: [0.0, 0.0, 0.837]
        size: [4.823, 1.958, 1.674]
    car1:
      frame: base_link
      antenna: [-0.384, 0.158, 2.0]
      lidar:
        position: [0.0, 0.0, 1.825]
        rpy: [0.0, 0.0, 0.0]
      body:
        center: [0.0, 0.0, 0.7125]
        size: [4.056, 1.64, 1.425]
    bus2:
      frame: base_link
      antenna: [-0.214, -0.202, 3.0]
      lidar:
        position: [3.832, 0.0, 3.278]
        rpy: [0.0, 0.0, 0.0]
      body:
        center: [0.0, 0.0, 1.439]
        size: [9.579, 2.537, 2.878]
    car3:
      frame: base_link
      antenna: [0.111, 0.019, 2.0]
      lidar:
        position: [0.0, 0.0, 1.894]
        rpy: [0.0, 0.0, 0.0]
      body:
        center: [0.0, 0.0, 0.747]
        size: [4.33, 1.83, 1.494]
  links:
  - [car0, car1]
  - [car0, bus2]
  - [car0, car3]
  - [car1, bus2]
  - [car1, car3]
  - [bus2, car3]
  independent_scans: false
