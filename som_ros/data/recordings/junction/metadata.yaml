rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data: null
  duration:
    nanoseconds: 4464670412
  files:
  - duration:
      nanoseconds: 4464670412
    message_count: 713
    path: junction.mcap
    starting_time:
      nanoseconds_since_epoch: 1006000000000
  message_count: 713
  relative_file_paths:
  - junction.mcap
  ros_distro: rosbags
  starting_time:
    nanoseconds_since_epoch: 1006000000000
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 1
    topic_metadata:
      name: /truth/site
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/SiteTruth
      type_description_hash: 
        RIHS01_3ccc60c2cab4dc91dcf4a028d226cf09b037c99248eded441e779977e2ed96b6
  - message_count: 45
    topic_metadata:
      name: /truth/vehicles
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/VehicleTruth
      type_description_hash: 
        RIHS01_e86d0166ebfebd8c71094349b30f1c60b2966278e049828e3da24aad22073538
  - message_count: 180
    topic_metadata:
      name: /truth/paths
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/PathTruth
      type_description_hash: 
        RIHS01_47b2e5996ba9ad019505baa0609055930bdab4b0093ffb0c4f6980063c8557bb
  - message_count: 172
    topic_metadata:
      name: /csi
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/Csi
      type_description_hash: 
        RIHS01_3c2453299f434a609e32af8836f9dad9b574d652cb2e1a09779775730bc348e3
  - message_count: 180
    topic_metadata:
      name: /position
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/VehiclePosition
      type_description_hash: 
        RIHS01_06d6d622958f8dbdbc97490ea9e658fddcebf8d4768e2be147505c9ccadce2a4
  - message_count: 45
    topic_metadata:
      name: /points
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/PointCloud2
      type_description_hash: 
        RIHS01_9198cabf7da3796ae6fe19c4cb3bdd3525492988c70522628af5daa124bae2b5
  - message_count: 45
    topic_metadata:
      name: /camera/camera_info
      offered_qos_profiles: "- avoid_ros_namespace_conventions: false\n  deadline:
        {nsec: 0, sec: 0}\n  depth: 1\n  durability: 1\n  history: 1\n  lifespan:
        {nsec: 0, sec: 0}\n  liveliness: 1\n  liveliness_lease_duration: {nsec: 0,
        sec: 0}\n  reliability: 1"
      serialization_format: cdr
      type: sensor_msgs/msg/CameraInfo
      type_description_hash: 
        RIHS01_b3dfd68ff46c9d56c80fd3bd4ed22c7a4ddce8c8348f2f59c299e73118e7e275
  - message_count: 45
    topic_metadata:
      name: /camera/image_raw/compressed
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/CompressedImage
      type_description_hash: 
        RIHS01_15640771531571185e2efc8a100baf923961a4d15d5569652e6cb6691e8e371a
  version: 8
