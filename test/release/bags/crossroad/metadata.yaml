rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data: null
  duration:
    nanoseconds: 300000000
  files:
  - duration:
      nanoseconds: 300000000
    message_count: 25
    path: crossroad.mcap
    starting_time:
      nanoseconds_since_epoch: 1000000000000
  message_count: 25
  relative_file_paths:
  - crossroad.mcap
  ros_distro: rosbags
  starting_time:
    nanoseconds_since_epoch: 1000000000000
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 4
    topic_metadata:
      name: /car0/odom
      offered_qos_profiles: ''
      serialization_format: cdr
      type: nav_msgs/msg/Odometry
      type_description_hash: 
        RIHS01_3cc97dc7fb7502f8714462c526d369e35b603cfc34d946e3f2eda2766dfec6e0
  - message_count: 4
    topic_metadata:
      name: /car0/points
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/PointCloud2
      type_description_hash: 
        RIHS01_9198cabf7da3796ae6fe19c4cb3bdd3525492988c70522628af5daa124bae2b5
  - message_count: 4
    topic_metadata:
      name: /bus2/odom
      offered_qos_profiles: ''
      serialization_format: cdr
      type: nav_msgs/msg/Odometry
      type_description_hash: 
        RIHS01_3cc97dc7fb7502f8714462c526d369e35b603cfc34d946e3f2eda2766dfec6e0
  - message_count: 4
    topic_metadata:
      name: /bus2/points
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/PointCloud2
      type_description_hash: 
        RIHS01_9198cabf7da3796ae6fe19c4cb3bdd3525492988c70522628af5daa124bae2b5
  - message_count: 4
    topic_metadata:
      name: /truth/vehicles
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/VehicleTruth
      type_description_hash: 
        RIHS01_071b93ceaba66e8ccea455672c0496f533f9e810e809c195003ecca2ee67b6c7
  - message_count: 4
    topic_metadata:
      name: /truth/paths
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/PathTruth
      type_description_hash: 
        RIHS01_8d7a2feae82e284fe2c319e3b82974ced93be12358293caa4a493f545ca8dc44
  - message_count: 1
    topic_metadata:
      name: /replay/receipts
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/Receipt
      type_description_hash: 
        RIHS01_59dca260a135b06135938ec8c401c0a781d0ae998d13a474d80c8716dea98df0
  version: 8
