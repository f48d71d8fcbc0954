"""A replay as a film: the camera with its beams, or one link from above beside its delay profile."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import cv2
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.files import refuse_existing, staged
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import (
    BeamPrediction,
    CameraFeatures,
    ChannelPaths,
    Event,
    LidarFeatures,
    Scatterers,
    Status,
    Tracks,
)
from som_ros.core.sensors import CameraInfo, ColourImage
from som_ros.evaluate.pictures import link_figure
from som_ros.graph.clocks import clock_offsets, corrected
from som_ros.recording.bag import Bag
from som_ros.recording.placement import placed_site
from som_ros.recording.replay import read_events
from som_ros.views.overlay import annotated, beams_for

_CODECS = {".mp4": "mp4v", ".webm": "VP80", ".avi": "MJPG"}
_WIDTH = 960
Frames = Iterator[tuple[int, Array]]  # stamp, RGB


def check_video(bag: Bag, path: Path, link: str | None) -> None:
    refuse_existing(path)
    if path.suffix.lower() not in _CODECS:
        raise SomError(f"{path} must end in {', '.join(_CODECS)}")
    if not bag.site.v2x and (link or not _has_camera(bag)):
        raise SomError(
            f"{bag.path} has no {'link' if link else 'camera in its site file, images or LiDAR'} to film"
        )


def write_video(bag: Bag, events: Iterable[Event], path: Path, link: str | None) -> None:
    """The beams if there is a camera, unless `link` names one as TX,RX. Else the first valid link."""
    frames = beam_frames(bag, events) if _has_camera(bag) and not link else _link_frames(events, link)
    first = list(islice(frames, 5))
    if not first:
        raise SomError(
            f"nothing to film: {f'{link} is no' if link else 'there is no camera frame or'} valid link"
        )
    steps = np.diff([stamp_ns for stamp_ns, _ in first])
    rate = float(np.clip(NANOSECONDS / max(np.median(steps), 1), 1, 60)) if len(steps) else 1.0
    write_film((frame for _, frame in chain(first, frames)), path, rate)


def write_film(frames: Iterator[Array], path: Path, rate: float) -> None:
    """One or more RGB frames, at the size of the first and at `rate` a second."""
    first = next(frames)
    with staged(path) as partial:
        size = first.shape[1::-1]
        writer = cv2.VideoWriter(
            str(partial), cv2.VideoWriter.fourcc(*_CODECS[path.suffix.lower()]), rate, size
        )
        if not writer.isOpened():
            raise SomError(f"this OpenCV cannot write {path.suffix} files; try .avi")
        try:
            for frame in chain([first], frames):
                writer.write(cv2.cvtColor(cv2.resize(frame, size), cv2.COLOR_RGB2BGR))
        finally:
            writer.release()


def _has_camera(bag: Bag) -> bool:
    return bool(bag.site.rsu and bag.site.rsu.camera and bag.stream_of(topics.IMAGE))


def beam_frames(bag: Bag, events: Iterable[Event], width: int = _WIDTH) -> Frames:
    rsu, beams = placed_site(bag).need_rsu(), list[BeamPrediction]()
    offsets, shown, tracks = clock_offsets(bag.site), None, None
    events_of_images = read_events(bag, {bag.stream_of(topics.IMAGE) or "": ColourImage})
    images = (corrected(topics.IMAGE, event.message, offsets) for event in events_of_images)
    infos = (event.message for event in read_events(bag, {topics.CAMERA_INFO: CameraInfo}))
    lens = next((info for info in infos if isinstance(info, CameraInfo)), None)
    for topic, _, message in events:
        if topic == topics.BEAM and isinstance(message, BeamPrediction):
            beams = [*beams[-255:], message]
        elif topic == topics.TRACKS and isinstance(message, Tracks):
            tracks = message
        elif topic == topics.CAMERA_FEATURES and isinstance(message, CameraFeatures):
            stamp_ns = message.stamp_ns  # The image's, on the common clock.
            if shown is None or shown.stamp_ns != stamp_ns:  # Another stack may skip images.
                shown = next((image for image in images if image.stamp_ns >= stamp_ns), None)
            if isinstance(shown, ColourImage):
                due = beams_for(stamp_ns, beams, rsu.slot)
                yield stamp_ns, annotated(shown.pixels, width, rsu, message, due, tracks, lens)


def _link_frames(events: Iterable[Event], link: str | None) -> Frames:
    scans: dict[str, LidarFeatures] = {}
    found, limits = None, None
    for _, _, message in events:
        if isinstance(message, LidarFeatures):
            scans[message.vehicle_id] = message
        elif isinstance(message, Scatterers):
            found = message
        elif (
            isinstance(message, ChannelPaths)
            and found
            and message.status != Status.INVALID
            and len(message.gains)
        ):
            link = link or f"{message.tx_id},{message.rx_id}"
            if {name.strip() for name in link.split(",")} == {message.tx_id, message.rx_id}:
                ends = [scans[name] for name in (message.tx_id, message.rx_id) if name in scans]
                figure = link_figure(found, message, ends)
                above, profile = figure.axes
                # The view follows the link, but its scales stay as they began.
                limits = limits or (np.ptp(above.get_xlim()), profile.get_ylim(), profile.get_xlim()[1])
                centre, reach = (
                    (message.tx_position + message.rx_position) / 2,
                    limits[0] * np.array([-0.5, 0.5]),
                )
                above.set(xlim=centre[0] + reach, ylim=centre[1] + 0.85 * reach)
                profile.set(xlim=(0, 1.2 * limits[2]), ylim=(limits[1][0] - 10, limits[1][1] + 10))
                (canvas := FigureCanvasAgg(figure)).draw()  # type: ignore[no-untyped-call]
                yield message.stamp_ns, np.asarray(canvas.buffer_rgba())[..., :3]  # type: ignore[no-untyped-call]
