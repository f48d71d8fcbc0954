rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data: null
  duration:
    nanoseconds: 29250000000
  files:
  - duration:
      nanoseconds: 29250000000
    message_count: 360
    path: sweeps.mcap
    starting_time:
      nanoseconds_since_epoch: 1000000000000
  message_count: 360
  relative_file_paths:
  - sweeps.mcap
  ros_distro: rosbags
  starting_time:
    nanoseconds_since_epoch: 1000000000000
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 120
    topic_metadata:
      name: /camera/features
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/CameraFeatures
      type_description_hash: 
        RIHS01_f18c575a743ce2066ab50c5cb9f125220526368238c2e8a7fe8f1dc1aa38f97d
  - message_count: 120
    topic_metadata:
      name: /position
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/VehiclePosition
      type_description_hash: 
        RIHS01_06d6d622958f8dbdbc97490ea9e658fddcebf8d4768e2be147505c9ccadce2a4
  - message_count: 120
    topic_metadata:
      name: /truth/sweeps
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/BeamReport
      type_description_hash: 
        RIHS01_9af53b15fca2a8b8ce34ef7a602d47393ae2dc94ed5dbb6f113b02c01de767db
  version: 8
