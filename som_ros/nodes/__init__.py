"""The rclpy shells around the stages."""
