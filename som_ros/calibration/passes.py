"""The tracker over a recording, again and again, until it starts where it ends.

Each pass begins at the last one's estimate but with none of its evidence, so that it pairs measurements with
vehicles rightly from the first frame. Its evidence is solved with the site file's prior, and counts once.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from som_ros.calibration.draft import Draft
from som_ros.calibration.priors import Prior
from som_ros.calibration.receivers import Receiver
from som_ros.calibration.residuals import ResidualTracker
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.messages import BeamReport, Event, Stamped, Status
from som_ros.core.mounts import CAMERAS
from som_ros.core.site import Site
from som_ros.core.site_sensors import TAPE_MEASURE
from som_ros.frontends.camera import detector_file
from som_ros.graph.checks import check_report
from som_ros.graph.clocks import clock_offsets, corrected
from som_ros.graph.feeds import feeds_of
from som_ros.graph.graphs import replay_graph
from som_ros.graph.node_spec import NodeSpec
from som_ros.graph.pipeline import Pipeline
from som_ros.graph.rsu_frontends import CameraStage, CsiStage, DepthStage
from som_ros.recording.bag import Bag
from som_ros.recording.impairments import Impairment
from som_ros.recording.replay import front_end_events
from som_ros.world.tracker.installation import POSITION, REPORT, Installation
from som_ros.world.tracker.update import CLOCK, OFFSET, TURN

_PARAMETERS = {"beam_predictor": {"scheme": "geometric", "send_tracks": False}}
_MOST_PASSES = 5
_SETTLED = 1.0  # squared deviations of a last pass's step, for each parameter that the evidence shows
_LARGE_RAMP = 0.1  # in sines. The front-end may lose paths that so much of a ramp pushes out of its range.


class Fit(NamedTuple):
    tracker_run: ResidualTracker  # of the last pass, whose installation is the estimate
    moved: list[str]  # The devices that even the last pass found to be knocked.

    @property
    def installation(self) -> Installation:
        return self.tracker_run.tracker.installation


class Passes:
    """Images and scans go through their front-ends once, and CSI again whenever its wiring changes."""

    def __init__(self, bag: Bag, draft: Draft, receivers: Mapping[str, Receiver]) -> None:
        self.draft, view = copy(draft), copy(bag)  # The tracker's parameters count from its mounts.
        for name, (kind, _) in draft.placed.need_rsu().all_sensors.items():
            if kind in (*CAMERAS, "lidar") and name not in draft.held:  # Then TF moves none in mid-pass.
                self.draft.move(name, draft.mount(name).pose)
        view.site = self.draft.placed
        # With positions a graph has its predictor, even for a bag that holds only front-ends' features.
        nodes = replay_graph(view.site, _PARAMETERS, {*bag.types, topics.POSITION})
        self._csi_nodes = {node.sensor or "csi": node for node in nodes if node.stage is CsiStage}
        nodes = [node for node in nodes if node.mount_owner == "" and _runs_once(node, bag)]
        self.heard, self.faults = set(receivers), dict[str, str]()  # by device
        if (detector := detector_file(view.site.need_rsu())) and not detector.is_file():
            cameras = [node for node in nodes if node.stage is CameraStage]
            self.faults = {node.sensor or "camera": f"its detector {detector} is missing" for node in cameras}
            nodes = [node for node in nodes if node.stage is not CameraStage]
        self.has_traffic = False  # without the arrays
        # s by which the first guess has found stamps ahead. The predictor would refuse such clocks.
        self.lags: dict[str, float] = {}
        self._predictors = [node for node in nodes if not node.is_frontend]
        own = {topics.of_sensor(name, topics.CSI_FEATURES) for name in self._csi_nodes}
        events = [event for event in front_end_events(view, nodes, Impairment()) if event.topic not in own]
        self._events = [event for event in events if event.topic != topics.REPORT]
        self.reports = [event for event in events if _is_sweep(event.message)]
        self._features: dict[tuple[str, str], list[Event]] = {}  # by array and wiring

        names = {port: feed.name for port, feed in feeds_of(view.site.need_rsu(), {}).items()}
        self._names = names = names | {topics.POSITION: POSITION, topics.REPORT: REPORT}
        for topic, _, message in (event for event in (*self._events, *self.reports) if event.topic in names):
            if getattr(message, "status", None) == Status.INVALID:
                self.faults[names[topic]] = getattr(message, "reason", "")
            elif names[topic] in (*view.site.need_rsu().all_sensors, POSITION, REPORT):
                self.heard.add(names[topic])

    def scout(self, prior: Prior) -> ResidualTracker:
        """A pass without the arrays."""
        tracker_run = self._run([], prior.means, prior.usual)
        self.has_traffic = tracker_run.has_traffic
        return tracker_run

    def fit(self, receivers: Mapping[str, Receiver], prior: Callable[[], Prior], values: Array) -> Fit:
        """From a first guess. It changes the receivers' wiring and ramps, and `prior` must follow them."""
        devices, values = Installation(self.draft.placed).devices, values.copy()
        deviations = np.maximum(prior().usual, np.abs(values - prior().means))
        for count in range(1, _MOST_PASSES + 1):
            for name, receiver in receivers.items():
                if abs(values[column := devices[name].columns[OFFSET]]) > _LARGE_RAMP:
                    receiver.take_off(values[column])
                    values[column] = 0
            streams = {REPORT: self.reports} | {name: self.csi(name, r) for name, r in receivers.items()}
            tracker_run = self._run(
                [self._in_step(*stream) for stream in streams.items()], values, deviations
            )
            found = tracker_run.tracker.installation
            own, is_reopened = found.values, found.prior != values
            moved = [n for n, d in devices.items() if is_reopened[d.columns].any() or n in found.knocks]
            prior().fit(found)
            step, information = found.values - values, found.evidence[:, :-1]
            freedom = float(np.trace(found.covariance @ information))
            is_suspect = bool(moved) or (count == 1 and bool(tracker_run.tracker.knocked))
            is_settled = not is_suspect and step @ information @ step < _SETTLED * (freedom + 1)
            if is_settled or count == _MOST_PASSES or found.knocks or not tracker_run.has_traffic:
                break
            values = np.where(is_reopened & (np.maximum(prior().usual, prior().gross) > 0), own, found.values)
            deviations = np.sqrt(found.covariance.diagonal())
            for name in found.mirrored:
                receivers[name].mirror()
        if not is_settled:  # It might move as far again.
            found.covariance = found.covariance + np.outer(step, step)
        for name, lag in self.lags.items():
            found.values[devices[name].columns[CLOCK]] += lag
        return Fit(tracker_run, list(dict.fromkeys([*moved, *tracker_run.tracker.knocked])))

    def _in_step(self, name: str, events: list[Event]) -> list[Event]:
        """With its lag taken off, and arriving as the other sources' messages of those stamps do."""
        if name not in self.lags:
            return events
        lag_ns = round(self.lags[name] * NANOSECONDS)
        latency_ns = int(
            np.median([e.time_ns - e.message.stamp_ns for e in self._events if e.topic in self._names])
        )
        messages = (replace(e.message, stamp_ns=e.message.stamp_ns - lag_ns) for e in events)
        moved = (Event(events[0].topic, each.stamp_ns + latency_ns, each) for each in messages)
        return sorted(moved, key=lambda event: event.time_ns)

    def _run(self, streams: list[list[Event]], values: Array, deviations: Array) -> ResidualTracker:
        runs: list[ResidualTracker] = []

        def start(site: Site, model: Path | None) -> ResidualTracker:
            runs.append(tracker_run := ResidualTracker(site, model))
            installation = tracker_run.tracker.installation
            if len(installation.prior) != len(values):
                raise SomError("TF moves a sensor during the recording")
            installation.prior, installation.prior_deviations = values.copy(), deviations.copy()
            for device in installation.devices.values():  # A wider prior would match the wrong vehicles.
                columns = device.columns[TURN:]
                installation.prior_deviations[columns] = np.minimum(deviations[columns], TAPE_MEASURE.angle)
            installation.solve()
            installation.apply_to(tracker_run.tracker.bank)
            return tracker_run

        nodes = [replace(node, scheme=start) for node in self._predictors]
        events: Iterable[Event] = heapq.merge(self._events, *streams, key=lambda event: event.time_ns)
        if not self.heard & {POSITION, *self._csi_nodes}:
            events = self._past_the_stage(events, runs)
        for _ in Pipeline(self.draft.placed, nodes).run(events):
            pass
        return runs[-1]

    def _past_the_stage(self, events: Iterable[Event], runs: list[ResidualTracker]) -> Iterator[Event]:
        """The predictor drops the reports of a vehicle that has neither CSI nor a position to name it."""
        offsets = clock_offsets(self.draft.placed)
        for event in events:
            if not isinstance(event.message, BeamReport):
                yield event
            elif runs and isinstance(report := corrected(event.topic, event.message, offsets), BeamReport):
                with suppress(SomError):
                    runs[-1].introduce(report)

    def csi(self, name: str, receiver: Receiver) -> list[Event]:
        fields = receiver.fields() | {"phase_accuracy": 0.0}
        if (key := (name, repr(fields))) not in self._features:
            wired = copy(self.draft)
            wired.change(name, fields)
            pipeline = Pipeline(wired.placed, [self._csi_nodes[name]])
            self._features[key] = list(pipeline.run(receiver.soundings))
        return self._features[key]


def _is_sweep(message: Stamped) -> bool:
    if not isinstance(message, BeamReport):
        return False
    with suppress(SomError):
        check_report(message)
        return len(message.beams) > 1
    return False


def _runs_once(node: NodeSpec, bag: Bag) -> bool:
    """A depth front-end gives way if the bag has no images, as it may have the features."""
    if node.stage is DepthStage:
        return node.topic(topics.DEPTH) in bag.types
    return node.stage is not CsiStage
