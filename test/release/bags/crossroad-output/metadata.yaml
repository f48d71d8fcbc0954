rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data: null
  duration:
    nanoseconds: 300000000
  files:
  - duration:
      nanoseconds: 300000000
    message_count: 16
    path: crossroad-output.mcap
    starting_time:
      nanoseconds_since_epoch: 1000000000000
  message_count: 16
  relative_file_paths:
  - crossroad-output.mcap
  ros_distro: rosbags
  starting_time:
    nanoseconds_since_epoch: 1000000000000
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 8
    topic_metadata:
      name: /lidar/features
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/LidarFeatures
      type_description_hash: 
        RIHS01_e2b7b9531239bd5d1eace5cb23620e3af77573bdc10f067a9ddb632cacd10572
  - message_count: 4
    topic_metadata:
      name: /channel/scatterers
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/Scatterers
      type_description_hash: 
        RIHS01_8efde8d5588effa9efda1381e1728cb788e939e8466c895408198a49c6d2c84c
  - message_count: 4
    topic_metadata:
      name: /channel/paths
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/ChannelPaths
      type_description_hash: 
        RIHS01_7be179df0a57a4599b025b6fba66ce42347689b710689d26a1709784d30289dd
  version: 8
