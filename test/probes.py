"""A node of the tests' own, which feeds ours and reads their diagnostics."""

import time

from helpers import csi, plane_waves

from som_ros.core import topics


class Probe:
    """The test's own node."""

    def __init__(self, namespace):
        from som_ros.bench.rig import Rig

        self.rig, self.namespace = Rig(namespace, lambda: None), namespace
        self.diagnostics = self.subscribe("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")

    def subscribe(self, topic, type_name, **quality):
        from som_ros.nodes.messages import message_class
        from som_ros.nodes.qos import qos

        heard = []
        self.rig.node.create_subscription(
            message_class(type_name), topic, heard.append, qos(reliable=True, **quality)
        )
        return heard

    def until(self, check, step=lambda: None):
        deadline = time.monotonic() + 40
        while not (found := check()):
            assert time.monotonic() < deadline, [
                self.status(n).message for n in ("csi_frontend", "beam_predictor")
            ]
            step()
            self.rig.wait_until(time.monotonic() + 0.1)
        return found

    def status(self, node):
        from diagnostic_msgs.msg import DiagnosticStatus

        statuses = (s for each in reversed(self.diagnostics) for s in each.status)
        return next((s for s in statuses if s.name == f"/{self.namespace}/{node}"), DiagnosticStatus())

    def value(self, node, key):
        return next((pair.value for pair in self.status(node).values if pair.key.endswith(key)), "")

    def sound(self):
        from foreign_bags import record

        self.rig.send([record(topics.CSI, csi(plane_waves([(0.2, 0, 1)]), time.time_ns()))])

    def change(self, node, label="", number=0):
        from lifecycle_msgs.msg import Transition
        from lifecycle_msgs.srv import ChangeState

        client = self.rig.node.create_client(ChangeState, f"{node}/change_state")
        self.until(client.service_is_ready)
        self.rig.wait_until(time.monotonic() + 0.3)  # For the node to find our side of the service.
        answer = client.call_async(ChangeState.Request(transition=Transition(id=number, label=label)))
        self.until(answer.done)
        return answer.result().success
