rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data: null
  duration:
    nanoseconds: 700000000
  files:
  - duration:
      nanoseconds: 700000000
    message_count: 120
    path: site301-seed0.mcap
    starting_time:
      nanoseconds_since_epoch: 1000000000000
  message_count: 120
  relative_file_paths:
  - site301-seed0.mcap
  ros_distro: rosbags
  starting_time:
    nanoseconds_since_epoch: 1000000000000
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 8
    topic_metadata:
      name: /car0/odom
      offered_qos_profiles: ''
      serialization_format: cdr
      type: nav_msgs/msg/Odometry
      type_description_hash: 
        RIHS01_3cc97dc7fb7502f8714462c526d369e35b603cfc34d946e3f2eda2766dfec6e0
  - message_count: 8
    topic_metadata:
      name: /car0/points
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/PointCloud2
      type_description_hash: 
        RIHS01_9198cabf7da3796ae6fe19c4cb3bdd3525492988c70522628af5daa124bae2b5
  - message_count: 8
    topic_metadata:
      name: /car1/odom
      offered_qos_profiles: ''
      serialization_format: cdr
      type: nav_msgs/msg/Odometry
      type_description_hash: 
        RIHS01_3cc97dc7fb7502f8714462c526d369e35b603cfc34d946e3f2eda2766dfec6e0
  - message_count: 8
    topic_metadata:
      name: /car1/points
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/PointCloud2
      type_description_hash: 
        RIHS01_9198cabf7da3796ae6fe19c4cb3bdd3525492988c70522628af5daa124bae2b5
  - message_count: 8
    topic_metadata:
      name: /bus2/odom
      offered_qos_profiles: ''
      serialization_format: cdr
      type: nav_msgs/msg/Odometry
      type_description_hash: 
        RIHS01_3cc97dc7fb7502f8714462c526d369e35b603cfc34d946e3f2eda2766dfec6e0
  - message_count: 8
    topic_metadata:
      name: /bus2/points
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/PointCloud2
      type_description_hash: 
        RIHS01_9198cabf7da3796ae6fe19c4cb3bdd3525492988c70522628af5daa124bae2b5
  - message_count: 8
    topic_metadata:
      name: /car3/odom
      offered_qos_profiles: ''
      serialization_format: cdr
      type: nav_msgs/msg/Odometry
      type_description_hash: 
        RIHS01_3cc97dc7fb7502f8714462c526d369e35b603cfc34d946e3f2eda2766dfec6e0
  - message_count: 8
    topic_metadata:
      name: /car3/points
      offered_qos_profiles: ''
      serialization_format: cdr
      type: sensor_msgs/msg/PointCloud2
      type_description_hash: 
        RIHS01_9198cabf7da3796ae6fe19c4cb3bdd3525492988c70522628af5daa124bae2b5
  - message_count: 8
    topic_metadata:
      name: /truth/vehicles
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/VehicleTruth
      type_description_hash: 
        RIHS01_e86d0166ebfebd8c71094349b30f1c60b2966278e049828e3da24aad22073538
  - message_count: 48
    topic_metadata:
      name: /truth/paths
      offered_qos_profiles: ''
      serialization_format: cdr
      type: som_ros/msg/PathTruth
      type_description_hash: 
        RIHS01_47b2e5996ba9ad019505baa0609055930bdab4b0093ffb0c4f6980063c8557bb
  version: 8
