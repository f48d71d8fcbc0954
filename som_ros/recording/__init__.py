"""Bags, and the conversion between ROS messages and dataclasses."""
