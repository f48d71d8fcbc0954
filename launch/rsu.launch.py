"""A roadside unit: camera, depth and CSI in; beams out."""

from launch import LaunchDescription

from som_ros.nodes.launching import description


def generate_launch_description() -> LaunchDescription:
    return description("rsu")
