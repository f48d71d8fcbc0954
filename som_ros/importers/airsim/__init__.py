"""AirSim's recordings, and the bags of its ROS 2 wrapper."""
