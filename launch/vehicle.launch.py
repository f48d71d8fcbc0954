"""A vehicle: LiDAR and odometry in; scatterers and a channel to each peer out."""

from launch import LaunchDescription

from som_ros.nodes.launching import description


def generate_launch_description() -> LaunchDescription:
    return description("vehicle")
