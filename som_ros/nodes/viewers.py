"""What a node publishes for RViz and Foxglove: its mounts, and pictures while someone listens."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

from som_ros.core import topics
from som_ros.core.messages import BeamPrediction, CameraFeatures, Stamped, Tracks
from som_ros.core.mounts import mount_links
from som_ros.core.sensors import CameraInfo, ColourImage, Transforms
from som_ros.core.site import Site
from som_ros.graph.beam_stage import BeamStage
from som_ros.graph.node_spec import NodeSpec
from som_ros.nodes.messages import fill, has_tf, is_installed, message_class
from som_ros.nodes.qos import FRAME_DEPTH, qos
from som_ros.recording.codec import decode, encode, header_fields, message_type
from som_ros.views.markers import VIEWS, Painter
from som_ros.views.overlay import annotated, beams_for

_WIDTH = 640
_MOUNTS = {  # Each node publishes its own.
    "camera_frontend": ("camera",),
    "depth_frontend": ("depth",),
    "scan_frontend": ("lidar",),
    "csi_frontend": ("csi_array",),
    "beam_predictor": ("beam_array",),
    "lidar_frontend": ("lidar", "pose"),
}


class Viewers:
    def __init__(self, node: Any, spec: NodeSpec) -> None:
        self._node, self._spec = node, spec
        views = {
            view.topic: view.type_name for kind in spec.stage.outputs.values() for view in VIEWS.get(kind, ())
        }
        self._senders = {
            topic: node.create_publisher(message_class(name), topic, qos(reliable=True, depth=32))
            for topic, name in views.items()
            if is_installed(name)
        }
        if CameraFeatures in spec.stage.outputs.values():
            image = message_class(message_type(ColourImage, topics.ANNOTATED))
            profile = qos(reliable=True, depth=FRAME_DEPTH)
            self._senders[topics.ANNOTATED] = node.create_publisher(image, topics.ANNOTATED, profile)
        self._watched: set[str] = set()
        self._beams: deque[BeamPrediction] = deque(maxlen=256)
        self._tracks: deque[Tracks] = deque(maxlen=1)
        self._listeners: list[Any] = []
        self._painter, self._static = Painter(), None

    def poll(self) -> None:
        """See who listens. The camera's node hears beams and tracks only while its picture is wanted."""
        self._watched = {topic for topic, sender in self._senders.items() if sender.get_subscription_count()}
        if topics.ANNOTATED in self._watched and not self._listeners:
            self._listen(topics.BEAM, BeamPrediction, self._beams.append)
            self._listen(topics.TRACKS, Tracks, self._tracks.append)
        while self._listeners and topics.ANNOTATED not in self._watched:
            self._node.destroy_subscription(self._listeners.pop())

    def _listen(self, topic: str, kind: type[Stamped], keep: Callable[[Any], None]) -> None:
        listener = self._node.create_subscription(
            message_class(message_type(kind, topic)),
            topic,
            lambda message: keep(decode(kind, message)),
            qos(reliable=False),
        )
        self._listeners.append(listener)

    def show(self, site: Site, result: Stamped, cause: Stamped | None, info: Stamped | None) -> None:
        """`info` is the camera's calibration, if the node has had one."""
        for view, fields in self._painter.paint(result, site, self._watched):
            self._send(view.topic, fields)
        if (
            topics.ANNOTATED in self._watched
            and isinstance(cause, ColourImage)
            and isinstance(result, CameraFeatures)
        ):
            rsu = site.need_rsu()
            beams = beams_for(result.stamp_ns, self._beams, rsu.slot)
            tracks, lens = next(iter(self._tracks), None), info if isinstance(info, CameraInfo) else None
            pixels = annotated(cause.pixels, _WIDTH, rsu, result, beams, tracks, lens)
            layout = {"height": len(pixels), "width": _WIDTH, "encoding": "rgb8", "step": 3 * _WIDTH}
            self._send(
                topics.ANNOTATED,
                header_fields(cause.stamp_ns, cause.frame) | layout | {"data": pixels.ravel()},
            )

    def publish_mounts(self, site: Site) -> None:
        spec = self._spec
        if not has_tf() or spec.mount_owner is None:
            return
        names = [spec.sensor] if spec.sensor else [*_MOUNTS[spec.name]]
        names += (site.need_rsu().detections or ()) if spec.stage is BeamStage else ()
        if links := mount_links(site, spec.mount_owner, names):
            kind, profile = (
                message_class(message_type(Transforms, "")),
                qos(reliable=True, latched=True, depth=1),
            )
            self._static = sender = self._static or self._node.create_publisher(
                kind, topics.TF_STATIC, profile
            )
            sender.publish(fill(kind(), encode(Transforms(stamp_ns=0, links=links))))

    def _send(self, topic: str, fields: dict[str, Any]) -> None:
        self._senders[topic].publish(fill(self._senders[topic].msg_type(), fields))
