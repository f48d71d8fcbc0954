"""The lifecycle node around any stage: it converts a message, calls the stage, and publishes the answers."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.qos import DurabilityPolicy

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS
from som_ros.core.messages import Result, Stamped
from som_ros.core.sensors import FRAMES, CameraInfo, Detections2D, Transforms
from som_ros.core.site import Site, load_site
from som_ros.graph.arguments import NO_STATE, Network
from som_ros.graph.clocks import SOURCES
from som_ros.graph.health import Health
from som_ros.graph.node_settings import NodeSettings
from som_ros.graph.node_spec import STAGES, NodeSpec
from som_ros.graph.runner import Runner
from som_ros.graph.stage import Outputs
from som_ros.nodes.diagnostics import Diagnostics
from som_ros.nodes.inbox import Inbox, worth_handling
from som_ros.nodes.intra_process import Mailbox, Sender
from som_ros.nodes.messages import check_installed, has_tf, is_installed, message_class
from som_ros.nodes.network import CHOOSE_LAN
from som_ros.nodes.parameters import OVERRIDES, read_parameters
from som_ros.nodes.qos import BURST, FRAME_DEPTH, qos
from som_ros.nodes.state_file import StateFile, state_path
from som_ros.nodes.viewers import Viewers
from som_ros.recording.codec import decode_or_flag, message_type, read_time

_TICK, _POLL, _SAVE = 0.01, 0.5, 3.0  # s
_SUCCESS, _FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE
_TO_HEAR_PEERS = {
    Network.LOCAL: f"{CHOOSE_LAN} is needed to hear those on other hosts",
    Network.LAN: "each must be on lan too, with this ROS_DOMAIN_ID and v2x topic, and its own name",
}


class StageNode(LifecycleNode):  # type: ignore[misc]
    def __init__(self, name: str, network: Network, **options: Any) -> None:
        """`network` is the one that ROS was started on."""
        super().__init__(name, **OVERRIDES, **options)
        self._shared, settings = read_parameters(self, NodeSettings, STAGES[name].settings_type)
        if not self._shared.site:
            raise SomError(f"{name} needs the parameter `site`, the path of a site file")
        self._spec = NodeSpec(name, settings, pole=self._shared.pole, sensor=self._shared.sensor)
        self._network, self._state = network, "starting"
        # Here and not in a transition, so that a bad file ends the process with its reason.
        self.site, self._spec, self._runner = self._load()
        self._state_file = self._open_state_file()
        if self._state_file:
            self._runner.recall(self._state_file.load())
        self._connect()
        self._viewers = Viewers(self, self._spec)
        self._diagnostics = Diagnostics(self, self.site.name, self._readers, network)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(_POLL, self._poll, clock=steady)
        self.create_timer(_SAVE, self._save, clock=steady)
        if self._spec.stage.waits and not self._shared.lock_step:
            self.create_timer(_TICK, self._on_timer, clock=steady)
        for service in self.services:
            if service.srv_name.endswith("change_state"):
                service.callback = partial(_refusing, service.callback)
        self.trigger_configure()
        self.trigger_activate()

    def on_configure(self, state: Any) -> Any:
        """Read the site file and the model again, as after `som calibrate`."""
        try:
            if self._state != "starting":
                self._reload()
        except SomError as error:
            self.get_logger().error(str(error))
            return _FAILURE
        if not self._shared.lock_step:  # There the player counts every message.
            self._viewers.publish_mounts(self.site)
        return self._enter("inactive")

    def on_activate(self, state: Any) -> Any:
        inputs = {self.resolve_topic_name(port): (port, kind) for port, kind in self._spec.inputs.items()}
        needed = self._spec.needed(self.site)
        once = [topic for topic, (port, kind) in inputs.items() if port in needed and kind is CameraInfo]
        steady = [topic for topic, (port, _) in inputs.items() if port in needed and topic not in once]
        resolve = self.resolve_topic_name
        stand_ins = {resolve(port): resolve(other) for port, other in self._spec.stage.stand_ins.items()}
        self._health = Health(self._readers, steady, once, time.monotonic(), stand_ins)
        self._health.await_peers(self._spec.vehicle_with_peers(self.site), _TO_HEAR_PEERS[self._network])
        return self._enter("active")

    def on_deactivate(self, state: Any) -> Any:
        self._runner.restart()
        return self._enter("inactive")

    def on_cleanup(self, state: Any) -> Any:
        return self._enter("unconfigured")

    def on_shutdown(self, state: Any) -> Any:
        return self._enter("finalized")

    def destroy_node(self) -> None:
        if self._state_file:
            self._state_file.finish()
            self._save()
            self._state_file.finish()
        super().destroy_node()

    def take_directly(self, others: Sequence[StageNode]) -> None:
        """From the other nodes of this process that send what it takes. Its own would re-enter it."""
        mailbox = Mailbox(self)
        senders = [sender for node in others if node is not self for sender in node._senders.values()]
        for port in self._heard:
            topic = self.resolve_topic_name(port)
            for sender in senders:
                if sender.publisher.topic_name == topic:
                    sender.local.append((mailbox, partial(self._take_values, port, topic)))

    def _enter(self, state: str) -> Any:
        self._state = state
        return _SUCCESS

    def _load(self) -> tuple[Site, NodeSpec, Runner]:
        whole = load_site(Path(self._shared.site))
        site, spec = whole.at_pole(self._shared.pole), self._spec.at(whole)
        runner = spec.runner(site)
        if runner.waiting and not has_tf():
            raise SomError("the site file takes mounts from TF, but tf2_msgs is not installed")
        check_installed(spec, site)
        return site, spec, runner

    def _reload(self) -> None:
        last, (self.site, self._spec, self._runner) = self._runner, self._load()
        self._runner.recall(last.memory())
        for port, message in last.latched.items():  # They may never be sent again.
            self._runner.receive(port, message)
        self._offer()
        self._listen()
        if self._state_file:  # The site may have another name now.
            self._state_file.finish()
            self._state_file = self._open_state_file()

    def _open_state_file(self) -> StateFile | None:
        shared, spec = self._shared, self._spec
        if shared.lock_step or shared.state == NO_STATE or spec.mount_owner != "":
            return None
        try:
            path = state_path(shared.state, self.site.name, self.site.need_rsu().id, spec.sensor, spec.name)
        except RuntimeError:
            self.get_logger().warning(
                "this user has no home, so estimates are not kept: set `state` to a folder"
            )
            return None
        return StateFile(path, getattr(spec.settings, "scheme", ""), self.get_logger().warning)

    def _save(self) -> None:
        if self._state_file:
            self._run(partial(self._store, self._state_file))

    def _store(self, file: StateFile) -> None:
        if self._runner.refusal:
            file.set_aside(self._runner.refusal)
            self._runner.refusal = ""
        file.save(self._runner.memory())

    def _connect(self) -> None:
        lock_step = self._shared.lock_step
        sending = qos(reliable=True, latched=lock_step)
        self._senders: dict[str, Sender] = {}
        self._offer()
        self._readers: dict[str, Any] = {}
        self._heard: set[str] = set()
        self._unlatched: list[str] = []
        self._listen()
        if lock_step:
            self._receipts = self.create_publisher(
                message_class("som_ros/msg/Receipt"), topics.RECEIPTS, sending
            )
            topic = self.resolve_topic_name(f"~/{topics.TICK}")
            self.create_subscription(
                message_class("rosgraph_msgs/msg/Clock"), topic, partial(self._step, topic), sending
            )

    def _offer(self) -> None:
        """Publish the outputs that have no sender yet. A site file that is read again may add neighbours."""
        profile = qos(reliable=True, latched=self._shared.lock_step)
        for port, sent in self._spec.outputs.items():
            if port not in self._senders:
                ros_type = message_class(message_type(sent, port))
                self._senders[port] = Sender(self.create_publisher(ros_type, port, profile))

    def _listen(self) -> None:
        """Subscribe to the inputs that have no reader yet. A site file that is read again may add some."""
        lock_step = self._shared.lock_step
        for port, kind in self._spec.inputs.items():
            if port not in self._heard and is_installed(message_type(kind, port)):
                self._heard.add(port)
                # Front-ends always send reliably, but one that is far off over a radio must not stall us.
                reliable = self._shared.reliable or (
                    issubclass(kind, Result) and port != topics.LIDAR_FEATURES
                )
                latched, depth = (
                    lock_step or port == topics.TF_STATIC,
                    FRAME_DEPTH if kind in FRAMES else BURST,
                )
                self._subscribe(port, qos(reliable=reliable, latched=latched, depth=depth))
                self._unlatched += [port] if kind is CameraInfo and not latched else []

    def _subscribe(self, port: str, profile: Any) -> None:
        topic, kind = self.resolve_topic_name(port), self._spec.inputs[port]
        ros_type, take = message_class(message_type(kind, topic)), partial(self._take, port, topic)
        if self._shared.lock_step:
            reader = self.create_subscription(ros_type, port, lambda one: take([one], [one]), profile)
        else:
            reader = Inbox(self, ros_type, port, profile, kind, take).subscription
        self._readers.setdefault(topic, reader)

    def _poll(self) -> None:
        # A calibration that was published once, before we started, reaches only a reader that asks for
        # it. Asking a publisher that does not latch would be a QoS mismatch, so we look first.
        for port in list(self._unlatched):
            found = self.get_publishers_info_by_topic(self.resolve_topic_name(port))
            if any(info.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for info in found):
                self._subscribe(port, qos(reliable=True, latched=True))
                self._unlatched.remove(port)
        self._viewers.poll()
        if not self._shared.lock_step:  # There a wait is the player's, and no fault.
            self._health.alarmed(self._runner.take_alarm(), time.monotonic())
            self._run(self._diagnose)

    def _diagnose(self) -> None:
        self._diagnostics.publish(self._health, self._state, self._runner.waiting, self._runner.estimates())

    def _on_timer(self) -> None:
        self._tick()
        self._flush()

    def _tick(self) -> None:
        if self._state == "active":
            self._run(partial(self._runner.tick, self.get_clock().now().nanoseconds))

    def _step(self, topic: str, tick: Any) -> None:
        self._acknowledge(topic, self._run(partial(self._runner.tick, read_time(tick.clock))))

    def _take(
        self, port: str, topic: str, heard: list[Any], kept: list[Any], lost: int = 0, losses_from: str = ""
    ) -> None:
        if kind := self._spec.inputs.get(port):
            headers = (
                [(read_time(each.header.stamp), getattr(each, "vehicle_id", "")) for each in heard]
                if kind is not Transforms
                else [(0, "")] * len(heard)
            )
            self._health.dropped(topic, lost + len(heard) - len(kept), losses_from)
            self._handle(port, topic, headers, [decode_or_flag(kind, each) for each in kept])

    def _take_values(self, port: str, topic: str, values: list[Stamped]) -> None:
        if kind := self._spec.inputs.get(port):
            headers = [(each.stamp_ns, getattr(each, "vehicle_id", "")) for each in values]
            kept = worth_handling(kind, values)
            self._health.dropped(topic, len(values) - len(kept), "nothing")
            self._handle(port, topic, headers, kept)

    def _handle(self, port: str, topic: str, heard: list[tuple[int, str]], values: list[Stamped]) -> None:
        """`heard` are the stamps and vehicles of all that came, and `values` those worth handling."""
        kind, now = self._spec.inputs[port], time.monotonic()
        is_latched = kind is CameraInfo or port == topics.TF_STATIC
        if self._state != "active" and not is_latched:
            return
        offset = self._runner.offsets.get(SOURCES.get(port, port), 0.0)  # A corrected clock is in step.
        is_timed = not (is_latched or kind in (Transforms, Detections2D) or self._runner.is_aside(port))
        for stamp_ns, vehicle in heard:
            self._health.heard(topic, now, stamp_ns / NANOSECONDS - offset if is_timed else None)
            self._health.heard_vehicle(vehicle, now)
        if not self._shared.lock_step:
            self._tick()
        for value in values:
            self._acknowledge(topic, self._run(partial(self._runner.receive, port, value), value))
            if not is_latched:
                self._health.took(time.monotonic() - now)
        self._flush()

    def _flush(self) -> None:
        for sender in self._senders.values():
            sender.flush()

    def _run(self, step: Callable[[], Outputs | None], cause: Stamped | None = None) -> Outputs:
        try:
            outputs = step() or []
        except Exception:
            if self._shared.lock_step:  # A replay must not hide it.
                raise
            self.get_logger().error(
                f"starting afresh after {traceback.format_exc()}", throttle_duration_sec=10.0
            )
            self._runner.restart()
            return []
        for port, value in outputs:
            self._senders[port].send(value)
            if isinstance(value, Result):
                self._health.answered(value, time.monotonic())
        info = self._runner.latched.get(topics.CAMERA_INFO)
        for _, value in outputs:
            self._viewers.show(self._runner.site or self.site, value, cause, info)
        return outputs

    def _acknowledge(self, topic: str, outputs: Outputs) -> None:
        if self._shared.lock_step:
            published = [self._senders[port].publisher.topic_name for port, _ in outputs]
            self._receipts.publish(self._receipts.msg_type(handled=topic, published=published))


def _refusing(change_state: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
    """rclpy raises on a transition that the state does not have, which would end the process."""
    try:
        return change_state(request, response)
    except RuntimeError:
        response.success = False
        return response
