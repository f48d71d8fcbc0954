"""A bag through the nodes that it can feed."""

from launch import LaunchDescription

from som_ros.nodes.launching import description


def generate_launch_description() -> LaunchDescription:
    return description("replay")
