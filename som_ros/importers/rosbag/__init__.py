"""Anyone's ROS 1 or ROS 2 bag."""
