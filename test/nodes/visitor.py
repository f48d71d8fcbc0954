"""A node on ROS's own defaults, for test_network.py. It sends CSI and, if told to, deactivates the front-end.

It prints `ready`, then what it has achieved: `answered` and `deactivated`.
"""

import runpy
import signal
import sys
from array import array
from itertools import count

import rclpy
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState

from som_ros.core.files import CONFIG
from som_ros.msg import Csi, CsiFeatures

radio = runpy.run_path(str(CONFIG.parent / "examples/csi_publisher.py"))
response, answers, steps = radio["estimate"](0).ravel(), [], count()
csi = Csi(vehicle_id=sys.argv[1], carrier=radio["CARRIER"], antennas=radio["ANTENNAS"])
csi.subcarriers = array("d", radio["SUBCARRIERS"])
csi.response_real, csi.response_imag = array("f", response.real), array("f", response.imag)

rclpy.init()
signal.signal(signal.SIGTERM, signal.SIG_DFL)
node = rclpy.create_node(sys.argv[1])
sender, manager = (
    node.create_publisher(Csi, "csi", 10),
    node.create_client(ChangeState, "csi_frontend/change_state"),
)


def take(features):
    if features.vehicle_id == csi.vehicle_id and not answers:
        answers.append(features)
        print("answered", flush=True)


def step():
    csi.header.stamp = node.get_clock().now().to_msg()
    sender.publish(csi)
    # An answer comes first if it can, as an inactive node gives none.
    if sys.argv[2:] == ["deactivate"] and manager.service_is_ready() and (answers or next(steps) > 50):
        asked = manager.call_async(ChangeState.Request(transition=Transition(label="deactivate")))
        asked.add_done_callback(lambda done: done.result().success and print("deactivated", flush=True))


node.create_subscription(CsiFeatures, "csi/features", take, 10)
node.create_timer(0.1, step)
print("ready", flush=True)
rclpy.spin(node)
