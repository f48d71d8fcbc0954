"""The calibration's steps in their order: the road, the passes, the sub-6 GHz array, the mmWave array."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.files import staged
from som_ros.core.geometry import Array, Pose
from som_ros.core.messages import BeamReport, CameraFeatures, Csi, DepthFeatures, Stamped, Status
from som_ros.core.mounts import anchor
from som_ros.core.sensors import CameraInfo, DepthImage
from som_ros.core.settings import read_yaml, validate
from som_ros.core.site import BUNDLED, Site, save_site
from som_ros.core.transforms import mount_values
from som_ros.evaluate.calibration.bearings import Alignment, align
from som_ros.evaluate.calibration.findings import Calibration, Finding, NotEstimableError
from som_ros.evaluate.calibration.matching import Matching
from som_ros.evaluate.calibration.passes import Pass, find_passes
from som_ros.evaluate.calibration.phases import Phases, fit_phases, ramp_deviation
from som_ros.evaluate.calibration.reports import fit_beam_yaw
from som_ros.evaluate.calibration.road import fit_road
from som_ros.evaluate.calibration.soundings import Soundings
from som_ros.graph.checks import check_report
from som_ros.graph.clocks import clock_offsets, corrected
from som_ros.graph.graphs import external_inputs
from som_ros.graph.pipeline import Pipeline
from som_ros.graph.rsu_frontends import CameraStage, DepthStage
from som_ros.recording.bag import Bag
from som_ros.recording.codec import decode_or_flag
from som_ros.recording.placement import BagFrames
from som_ros.recording.replay import graph_for, read_events

_ROAD_IMAGES = 21
_ONE_HOUSING = 0.3  # m between a colour and a depth camera that move together
_BOX_COARSENESS = 2.5  # A box places a vehicle so many times worse than a depth image does.
_ROUGH = np.radians(0.3)


def calibrate(bag: Bag, pole: str = "") -> Calibration:
    """Estimate what the recording allows of one pole, and raise SomError for a bad fit. No truth is read."""
    bag.site.need_rsu()
    steps = _Steps(bag.at_pole(pole))
    with steps.unless_impossible("depth height and tilt"):
        steps.level_cameras()
    with steps.unless_impossible("csi_array"):
        steps.align_csi_array()
    with steps.unless_impossible("beam_array yaw"):
        steps.align_beam_array()
    if not steps.result.estimates:
        reasons = (f"{name}: {reason}" for name, reason in steps.result.not_estimated.items())
        raise SomError(f"nothing can be estimated from {bag.path}; {'; '.join(reasons)}")
    new = steps.result.site.need_rsu()
    first, *others = (new if each.id == new.id else each for each in bag.site.poles)
    steps.result.site = bag.site.model_copy(update={"rsu": first, "other_poles": tuple(others) or None})
    return steps.result


def save_corrected(site: Site, source: Path, path: Path) -> None:
    """Write a new site file. A file that the one at `source` names relatively is named from its place."""
    values = site.model_dump()
    written, poles = ([each["rsu"], *(each.get("other_poles") or ())] for each in (read_yaml(source), values))
    files = [(old, new, "detector") for old, new in zip(written, poles, strict=False)]
    files += [(old["beam_array"], new["beam_array"], "codebook") for old, new, _ in files]
    with staged(path) as partial:
        for old, new, key in files:
            if new[key] not in (None, BUNDLED) and not Path(old[key]).expanduser().is_absolute():
                file = Path(new[key])
                name = os.path.relpath(file.parent.resolve() / file.name, path.parent.resolve())
                new[key] = f"./{name}" if name == BUNDLED else name
        save_site(validate(Site, values, "the corrected site"), partial)


class _Steps:
    def __init__(self, bag: Bag) -> None:
        self._bag, self._tf, self.result = bag, BagFrames(bag), Calibration(bag.site)
        self._placed = self._tf.place(bag.site)
        self._seen: tuple[list[Pass], float] | None = None
        self._antennas: dict[str, Pass] = {}
        self._bearing_deviation = 0.0

    @contextmanager
    def unless_impossible(self, name: str) -> Iterator[None]:
        try:
            yield
        except NotEstimableError as error:
            self.result.not_estimated[name] = str(error)

    def level_cameras(self) -> None:
        rsu, stream = self._placed.need_rsu(), self._bag.stream_of(topics.DEPTH)
        if rsu.depth is None or stream is None:
            raise NotEstimableError("it takes a depth camera, in the site file and in the bag")
        self._bag.check_type(stream, DepthImage)
        info = next((m for m in self._read(topics.DEPTH_INFO, CameraInfo) if isinstance(m, CameraInfo)), None)
        records = islice(self._bag.records([stream]), 0, None, -(-self._bag.count([stream]) // _ROAD_IMAGES))
        images = (decode_or_flag(DepthImage, record.message()) for record in records)
        old = rsu.depth.pose
        roll, pitch, yaw = mount_values(old)["rpy"]
        road = fit_road((image for image in images if isinstance(image, DepthImage)), info, roll)

        was = float(old.position[2] - rsu.road_height), roll, pitch
        rows = zip(
            ("height", "roll", "pitch"), road.stance, was, ("m", "rad", "rad"), road.deviations, strict=True
        )
        for name, value, before, unit, deviation in rows:
            self.result.estimates[f"depth {name}"] = Finding(float(value), before, unit, float(deviation))
        self.result.residuals["road"] = road.residual
        new = Pose.from_rpy([*old.position[:2], rsu.road_height + road.stance[0]], [*road.stance[1:], yaw])
        self._move("depth", new)
        moved = ["depth"]
        if rsu.camera and np.linalg.norm(rsu.camera.pose.position - old.position) < _ONE_HOUSING:
            self._move("camera", new @ old.inverse @ rsu.camera.pose)
            moved.append("camera")
            self.result.notes.append("The colour camera is taken to share its housing, and moved with it.")
        elif rsu.camera:
            self.result.not_estimated["camera height and tilt"] = "it is not in the depth camera's housing"
        for name in moved:
            self._restate(name, "position_accuracy", float(road.deviations[0]))
            self._restate(name, "rpy_accuracy", float(road.deviations[1:].max()))
        if abs(road.stance[0] - was[0]) > 0.2:
            self.result.notes.append("The arrays' heights are kept. Check them, as the camera's was wrong.")

    def align_csi_array(self) -> None:
        array = self._placed.need_rsu().csi_array
        if array is None or topics.CSI not in self._bag.types:
            raise NotEstimableError("it takes a csi_array in the site file, and CSI in the bag")
        soundings = Soundings(self._read(topics.CSI, Csi), array)
        passes, coarseness = self._passes()
        phases = fit_phases(soundings.signatures(), soundings.rows)
        matching, conjugated = soundings.matched(
            phases.offsets,
            lambda heard: Matching(heard, passes, array.pose, soundings.spacing, coarseness),
            presumed=bool(array.conjugated),
        )
        found = align(matching, ramp_deviation(phases.offsets[soundings.rows]))

        self._turn("csi_array", found.guess.yaw, float(np.sqrt(found.covariance[0, 0])))
        is_conjugated = bool(array.conjugated if conjugated is None else conjugated)
        self._rewire(phases, found, soundings.rows, conjugated=is_conjugated)
        if conjugated is None:
            del self.result.estimates["csi_array conjugated"]
            self.result.not_estimated["csi_array conjugated"] = (
                "too few echoes show which way its delays run; any mirroring is put down to antenna order"
            )
        self.result.residuals |= {"phases": phases.residual, "bearings": found.residual}
        both = np.array(
            [-1, found.guess.sign / (2 * soundings.spacing)]
        )  # How each moves a bearing at broadside.
        self._antennas, self._bearing_deviation = (
            found.antennas,
            float(np.sqrt(both @ found.covariance @ both)),
        )
        if np.sqrt(found.covariance[0, 0]) > 1.3 * self._bearing_deviation:
            self.result.notes.append(
                "Near broadside a yaw and a ramp of the phases look alike, so use both or neither. "
                f"Together they fix the bearing there to {np.degrees(self._bearing_deviation):.2f} degrees."
            )
        if self._bearing_deviation > _ROUGH or not found.both_ways:
            advice = "More passes" if found.both_ways else "Passes in both directions"
            self.result.notes.append(
                f"An antenna off the middle of its roof looks like a yaw. {advice} would tell them apart."
            )

    def align_beam_array(self) -> None:
        reports = []
        for report in self._read(topics.REPORT, BeamReport):
            if isinstance(report, BeamReport) and len(report.beams) > 1:
                with suppress(SomError):
                    check_report(report)
                    reports.append(report)
        if not reports:
            raise NotEstimableError(f"the bag has no report of two or more beams on {topics.REPORT}")
        array = self._placed.need_rsu().beam_array
        if antennas := self._antennas:
            found = fit_beam_yaw(
                reports, lambda name: [antennas[name]] if name in antennas else [], array, 0.003
            )
            common = self._bearing_deviation
            self.result.notes.append(
                f"Against the sub-6 GHz array, on which the beams rest most, the mmWave array's yaw is known "
                f"to {np.degrees(found.deviation):.2f} degrees."
            )
        else:
            passes, coarseness = self._passes()
            ranges = [np.linalg.norm(one.points - array.pose.position, axis=1).min() for one in passes]
            common = 0.17 * coarseness / float(np.median(ranges))  # An antenna's place on its roof.
            found = fit_beam_yaw(reports, lambda _: passes, array, common)
        self._turn("beam_array", found.turn, float(np.hypot(found.deviation, common)))
        self.result.residuals["beam reports"] = found.residual

    def _rewire(self, phases: Phases, found: Alignment, rows: Array, *, conjugated: bool) -> None:
        array, estimates = self._placed.need_rsu().need_csi_array(), self.result.estimates
        steps = np.zeros(array.antennas)
        steps[rows] = np.pi * (np.arange(rows.shape[1]) - (rows.shape[1] - 1) / 2)
        offsets = phases.offsets + (-1 if conjugated else 1) * found.guess.ramp * steps
        if array.phase_offsets and len(rows) > 1:  # Each row keeps the common phase that the site file gives.
            changes = np.exp(1j * (np.array(array.phase_offsets) - offsets))
            offsets[rows] += np.angle(changes[rows].sum(axis=1, keepdims=True))
        offsets = np.angle(np.exp(1j * offsets))
        deviations = np.hypot(phases.deviations, np.sqrt(found.covariance[1, 1]) * steps)
        estimates["csi_array reversed"] = Finding(found.guess.sign < 0, bool(array.reversed))
        estimates["csi_array conjugated"] = Finding(conjugated, bool(array.conjugated))
        for antenna, was in enumerate(array.phase_offsets or [0.0] * array.antennas):
            estimates[f"csi_array phase {antenna}"] = Finding(
                float(offsets[antenna]), was, "rad", float(deviations[antenna])
            )
        flags = {"reversed": found.guess.sign < 0 or None, "conjugated": conjugated or None}
        self._change("csi_array", {"phase_offsets": offsets.round(4).tolist(), **flags})
        # The phases between rows and polarisations are not found, so what was said of those still holds.
        self._restate("csi_array", "phase_accuracy", float(deviations.max()), is_whole=len(rows) == 1)

    def _passes(self) -> tuple[list[Pass], float]:
        """What the depth camera saw or, failing that, the colour camera, and how coarsely."""
        if self._seen is None:
            rsu, bag = self._placed.need_rsu(), self._bag
            has_depth = bool(
                rsu.depth and (bag.stream_of(topics.DEPTH) or topics.DEPTH_FEATURES in bag.types)
            )
            frames = self._frames(DepthStage if has_depth else CameraStage)
            valid = [frame for frame in frames if frame.status != Status.INVALID]
            if not valid:
                raise NotEstimableError(frames[-1].reason if frames else "no camera's images are in the bag")
            self._seen = find_passes(valid, rsu), 1.0 if has_depth else _BOX_COARSENESS
        if not self._seen[0]:
            raise NotEstimableError("no vehicle drove through the camera's view")
        return self._seen

    def _frames(self, stage: type[DepthStage | CameraStage]) -> list[CameraFeatures | DepthFeatures]:
        """A front-end's output with the mounts as they are now or, if the bag has no images, as recorded."""
        ((topic, kind),), image_topic = stage.outputs.items(), next(iter(stage.inputs))
        nodes = graph_for(self._bag, {}) if self._bag.stream_of(image_topic) else []
        sent = self._read(topic, kind)
        if nodes := [node for node in nodes if node.stage is stage]:
            events = Pipeline(self._placed, nodes).run(read_events(self._bag, external_inputs(nodes)))
            sent = (event.message for event in events)
        return [message for message in sent if isinstance(message, CameraFeatures | DepthFeatures)]

    def _turn(self, name: str, turn: float, deviation: float) -> None:
        old = getattr(self._placed.rsu, name).pose
        turned = Pose.from_rpy((0, 0, 0), (0, 0, turn)) @ old
        self.result.estimates[f"{name} yaw"] = Finding(old.yaw + turn, old.yaw, "rad", deviation)
        self._move(name, Pose(old.position, turned.quaternion))
        rsu = self._placed.need_rsu()
        camera = rsu.depth or rsu.camera  # The yaw is found against a camera's.
        self._restate(name, "rpy_accuracy", float(np.hypot(deviation, (camera and camera.rpy_accuracy) or 0)))

    def _restate(self, name: str, key: str, deviation: float, *, is_whole: bool = False) -> None:
        """Make a stated accuracy cover a new estimate and, unless that `is_whole`, the axes that are kept."""
        if (stated := getattr(getattr(self.result.site.rsu, name), key)) is None:
            return
        accuracy = float(f"{deviation if is_whole else max(stated, deviation):.3g}")
        try:
            self._change(name, {key: accuracy})
        except SomError:  # It is worse than a site file can state.
            self._change(name, {key: None})

    def _move(self, name: str, pose: Pose) -> None:
        """Put a mount at a pose in the site's frame. One that hangs from TF goes on doing so."""
        if frame := getattr(self.result.site.rsu, name).frame:
            pose = anchor(self._tf.tree, self._placed.frame, frame).inverse @ pose
        values = {key: np.round(numbers, 5).tolist() for key, numbers in mount_values(pose).items()}
        # Or else TF, where it knows a camera's frame, would undo the correction.
        self._change(name, values | ({"child_frame": own} if (own := self._tf.cameras.get(name)) else {}))

    def _change(self, name: str, changes: dict[str, Any]) -> None:
        values = self.result.site.model_dump()
        values["rsu"][name] |= changes
        self.result.site = validate(Site, values, "the corrected site")
        self._placed = self._tf.place(self.result.site)

    def _read(self, topic: str, kind: type[Stamped]) -> Iterator[Stamped]:
        offsets = clock_offsets(self._bag.site)
        return (corrected(topic, event.message, offsets) for event in read_events(self._bag, {topic: kind}))
