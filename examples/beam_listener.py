"""Subscribing to beams, with ROS and the messages alone.

python3 examples/beam_listener.py
"""

from contextlib import suppress

import rclpy
from rclpy.executors import ExternalShutdownException

from som_ros.msg import BeamPrediction, ReasonCode


def steer(beam: BeamPrediction) -> None:
    if beam.reason_codes & ReasonCode.INPUT_STOPPED:
        print(f"{beam.vehicle_id}: release the beam, as {beam.reason}", flush=True)
    elif beam.status == BeamPrediction.INVALID:
        print(f"{beam.vehicle_id}: sweep, as {beam.reason}", flush=True)
    else:
        print(f"{beam.vehicle_id}: beam {beam.beams[0]}, {beam.angle:+.3f} rad", flush=True)


if __name__ == "__main__":
    rclpy.init()
    node = rclpy.create_node("beam_listener")
    node.create_subscription(BeamPrediction, "beam/prediction", steer, 100)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)
