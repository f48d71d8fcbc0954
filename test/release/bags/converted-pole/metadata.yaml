rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data: null
  duration:
    nanoseconds: 900100000001
  files:
  - duration:
      nanoseconds: 900100000001
    message_count: 33
    path: converted-pole.mcap
    starting_time:
      nanoseconds_since_epoch: 99999999999
  message_count: 33
  relative_file_paths:
  - converted-pole.mcap
  ros_distro: rosbags
  starting_time:
    nanoseconds_since_epoch: 99999999999
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 1
    topic_metadata:
      name: /tf_static
      offered_qos_profiles: ''
      serialization_format: cdr
      type: tf2_msgs/msg/TFMessage
      type_description_hash: 
        RIHS01_e369d0f05a23ae52508854b66f6aa0437f3449d652e8cbf22d5abe85d020f087
  - message_count: 3
    topic_metadata:
      name: /camera/camera_info
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/CameraInfo
      type_description_hash: 
        RIHS01_b3dfd68ff46c9d56c80fd3bd4ed22c7a4ddce8c8348f2f59c299e73118e7e275
  - message_count: 3
    topic_metadata:
      name: /depth/camera_info
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/CameraInfo
      type_description_hash: 
        RIHS01_b3dfd68ff46c9d56c80fd3bd4ed22c7a4ddce8c8348f2f59c299e73118e7e275
  - message_count: 2
    topic_metadata:
      name: /camera/image_raw/compressed
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/CompressedImage
      type_description_hash: 
        RIHS01_15640771531571185e2efc8a100baf923961a4d15d5569652e6cb6691e8e371a
  - message_count: 2
    topic_metadata:
      name: /depth/image_raw/compressedDepth
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/CompressedImage
      type_description_hash: 
        RIHS01_15640771531571185e2efc8a100baf923961a4d15d5569652e6cb6691e8e371a
  - message_count: 20
    topic_metadata:
      name: /csi
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/Csi
      type_description_hash: 
        RIHS01_3c2453299f434a609e32af8836f9dad9b574d652cb2e1a09779775730bc348e3
  - message_count: 2
    topic_metadata:
      name: /truth/vehicles
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/VehicleTruth
      type_description_hash: 
        RIHS01_071b93ceaba66e8ccea455672c0496f533f9e810e809c195003ecca2ee67b6c7
  version: 8
