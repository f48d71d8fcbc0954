"""One side's labels as `truth/vehicles`, and the positions that its vehicles would broadcast."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from som_ros.core import topics
from som_ros.core.geometry import NANOSECONDS, Array, Pose, as_complex
from som_ros.core.messages import VehicleTruth
from som_ros.importers.dair_v2x.index import Frame, Side
from som_ros.importers.dair_v2x.labels import read_labels
from som_ros.importers.dair_v2x.tracks import FEWEST_LABELS, Track, link_labels
from som_ros.importers.drives import MAP, Drive
from som_ros.importers.summary import Summary
from som_ros.recording.bag import BagWriter
from som_ros.recording.broadcasts import Broadcaster

_SAME_VEHICLE = 2.0  # m between the middle of a label and the car's own LiDAR


class Traffic:
    def __init__(self, side: Side, pose_of: Callable[[Frame], Pose], summary: Summary) -> None:
        """`pose_of` gives the pose of a frame's labels in the site's frame."""
        frames = [frame for frame in side.frames if side.has(frame.labels)]
        summary.skipped("frames' labels that are missing", count=len(side.frames) - len(frames))
        labels = [read_labels(side.folder / frame.labels, pose_of(frame), summary) for frame in frames]
        self._stamps_ns = [frame.stamp_ns for frame in frames]
        times = np.array([stamp_ns - frames[0].stamp_ns for stamp_ns in self._stamps_ns]) / NANOSECONDS
        tracks = link_labels(times, labels)
        self.tracks = {f"{track.kind}{number}": track for number, track in enumerate(tracks, 1)}
        linked = sum(len(track.cuboids) - _gaps(track) for track in tracks)
        summary.skipped(f"labels in chains of under {FEWEST_LABELS}", count=sum(map(len, labels)) - linked)
        if tracks:
            summary.found(
                f"{len(tracks)} tracks in {linked} labels of {side.folder.name}, with "
                f"{sum(map(_gaps, tracks))} missing ones bridged"
            )

    def recognise(self, name: str, drive: Drive) -> None:
        """Give the car's own name to its longest track, if the pole's labels have it."""

        def is_car(track: Track) -> bool:
            motions = [drive.at(self._stamps_ns[frame]) for frame in track.frames]
            pairs = zip(motions, track.cuboids, strict=True)
            apart = [np.hypot(*(motion.pose.position - box[:3])[:2]) for motion, box in pairs if motion]
            return track.is_roofed and bool(apart) and bool(np.median(apart) < _SAME_VEHICLE)

        if found := [each for each, track in self.tracks.items() if is_car(track)]:
            self.tracks[name] = self.tracks.pop(max(found, key=lambda each: len(self.tracks[each].frames)))

    def jitter(self, station: Array) -> tuple[float, float]:
        """How far the labels of vehicles lie from their tracks: in m, and in rad as seen from a place."""
        roofed = [track for track in self.tracks.values() if track.is_roofed]
        labelled = as_complex(np.vstack([track.labelled for track in roofed]) - station)
        smooth = as_complex(np.vstack([track.cuboids[:, :3] for track in roofed]) - station)
        errors = np.abs(labelled - smooth), np.angle(labelled * smooth.conj())
        metres, radians = (float(np.sqrt(np.nanmean(each**2))) for each in errors)
        return metres, radians

    def write_truth(self, bag: BagWriter, *, at_pole: bool) -> None:
        """Without a pole nothing is connected, and the boxes are in the car's images."""
        for frame, stamp_ns in enumerate(self._stamps_ns):
            tracks = {name: track for name, track in self.tracks.items() if frame in track.frames}
            rows = [(track, frame - track.first) for track in tracks.values()]
            boxes = np.reshape([track.boxes[row] for track, row in rows], (-1, 4))
            truth = VehicleTruth(
                stamp_ns=stamp_ns,
                frame=MAP,
                vehicle_ids=tuple(tracks),
                connected=np.array([at_pole and track.is_roofed for track, _ in rows], np.uint8),
                antennas=np.reshape([track.antennas[row] for track, row in rows], (-1, 3)),
                velocities=np.reshape([track.velocities[row] for track, row in rows], (-1, 3)),
                cuboids=np.reshape([track.cuboids[row] for track, row in rows], (-1, 7)),
                boxes=boxes,
                kinds=tuple(track.kind for track, _ in rows),
            )
            bag.write(topics.TRUTH_VEHICLES, stamp_ns, truth)

    def write_positions(self, bag: BagWriter, seed: int) -> None:
        for number, (name, track) in enumerate(self.tracks.items()):
            broadcaster = Broadcaster(name, np.random.default_rng([seed, number]))
            for frame, antenna in zip(track.frames, track.antennas, strict=True) if track.is_roofed else ():
                bag.write(topics.POSITION, *broadcaster.broadcast(self._stamps_ns[frame], antenna))


def _gaps(track: Track) -> int:
    return int(np.isnan(track.labelled[:, 0]).sum())
