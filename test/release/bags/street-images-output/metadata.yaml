rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data: null
  duration:
    nanoseconds: 100000000
  files:
  - duration:
      nanoseconds: 100000000
    message_count: 44
    path: street-images-output.mcap
    starting_time:
      nanoseconds_since_epoch: 1000000000000
  message_count: 44
  relative_file_paths:
  - street-images-output.mcap
  ros_distro: rosbags
  starting_time:
    nanoseconds_since_epoch: 1000000000000
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 2
    topic_metadata:
      name: /camera/features
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/CameraFeatures
      type_description_hash: 
        RIHS01_f18c575a743ce2066ab50c5cb9f125220526368238c2e8a7fe8f1dc1aa38f97d
  - message_count: 2
    topic_metadata:
      name: /depth/features
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/DepthFeatures
      type_description_hash: 
        RIHS01_2492b77f3219eaaa32726ad6b8b0dcf59552d7be9e1956545233b4441271c878
  - message_count: 20
    topic_metadata:
      name: /csi/features
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/CsiFeatures
      type_description_hash: 
        RIHS01_1aff60ca43f4acef284f3127c8a34a922c0c8a0fccd21ada484972215cb7e7ca
  - message_count: 20
    topic_metadata:
      name: /beam/prediction
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/BeamPrediction
      type_description_hash: 
        RIHS01_04ae97ed9a18edf78d67c19318489fd80fd0e6b05f4cfa1ee3ef13c6c306177e
  version: 8
