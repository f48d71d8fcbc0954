"""Publishing your radio's channel estimates. `estimate` stands in for the radio, with one passing car.

python3 examples/csi_publisher.py
"""

import math
from array import array
from contextlib import suppress

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.qos import qos_profile_sensor_data

from som_ros.msg import Csi

ANTENNAS, CARRIER = 8, 3.5e9  # As in the site file's csi_array.
SUBCARRIERS = (np.arange(32) - 16) * 1.25e6  # Hz from the carrier


def estimate(seconds: float) -> np.ndarray:
    """(subcarriers, antennas). Antenna 0 is on the right, looking along broadside."""
    sine, delay = 0.5 * math.sin(seconds / 2), 60e-9
    return np.asarray(np.exp(2j * np.pi * (0.5 * sine * np.arange(ANTENNAS) - SUBCARRIERS[:, None] * delay)))


def main() -> None:
    rclpy.init()
    node = rclpy.create_node("radio")
    publisher = node.create_publisher(Csi, "csi", qos_profile_sensor_data)

    def sound() -> None:
        now = node.get_clock().now()  # Best is the time of the sounding itself, on the cameras' clock.
        response = estimate(now.nanoseconds / 1e9).ravel()  # The antenna index runs fastest.
        message = Csi(vehicle_id="car7", carrier=CARRIER, antennas=ANTENNAS)
        message.header.stamp = now.to_msg()
        # rclpy takes an array.array whole, and checks anything else element by element.
        message.subcarriers = array("d", SUBCARRIERS)
        message.response_real, message.response_imag = array("f", response.real), array("f", response.imag)
        publisher.publish(message)

    node.create_timer(0.1, sound)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
