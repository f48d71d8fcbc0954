"""The beam predictor's input ports: each message is checked, and handed to the scheme."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np

from som_ros.beam.fixes import Fix
from som_ros.beam.scheme import BeamScheme
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.geodesy import place_of
from som_ros.core.messages import BeamReport, Stamped, VehiclePosition
from som_ros.core.reasons import NO_REASON, Reason
from som_ros.core.sensors import fault_of
from som_ros.core.site import Site
from som_ros.graph.checks import check_features, check_position, check_report
from som_ros.graph.feeds import feeds_of
from som_ros.graph.slots import Vehicle
from som_ros.radio.codebook import Codebook


class BeamInputs:
    def __init__(
        self,
        site: Site,
        scheme: BeamScheme,
        usual_ports: Collection[str],
        codebook: Codebook,
        on_report: Callable[[BeamReport], None],
    ) -> None:
        """`on_report` gets each sound beam report too."""
        rsu = site.need_rsu()
        self._site, self._station = site, np.array(rsu.beam_array.position)
        self._scheme, self._codebook, self._on_report = scheme, codebook, on_report
        self.own_ports = {port for port in scheme.inputs if port not in usual_ports}
        self.feeds = feeds_of(rsu, {port: scheme.inputs[port] for port in sorted(self.own_ports)})
        self.frames = [feed for feed in self.feeds.values() if feed.is_frame]
        # Those on which vehicles identify themselves, the preferred first.
        self.id_ports = [*(port for port, feed in self.feeds.items() if not feed.is_frame), topics.POSITION]

    def source(self, port: str) -> str:
        """Its name in reasons."""
        return self.feeds[port].name if port in self.feeds else port

    def is_secondary(self, vehicle: Vehicle | None, port: str, message: Stamped) -> bool:
        """Whether a message opens no slot: a report, or one of a vehicle that another port identifies."""
        if port == topics.REPORT:
            return True
        if vehicle is None or port == vehicle.id_port or not vehicle.is_identified(message.stamp_ns):
            return False
        return self.id_ports.index(port) > self.id_ports.index(vehicle.id_port) or bool(fault_of(message))

    def observe(self, port: str, message: Stamped) -> Reason:
        """Hand a message to the scheme, or say what is wrong with it."""
        if fault := fault_of(message):
            return fault
        try:
            if port in self.feeds:
                check_features(message, self._station)
                self._scheme.sense(port if port in self.own_ports else self.feeds[port].name, message)
            elif isinstance(message, VehiclePosition):
                self._locate(message)
            elif isinstance(message, BeamReport):
                self._report(message)
        except SomError as error:
            return error.reason()
        return NO_REASON

    def _locate(self, message: VehiclePosition) -> None:
        position = place_of(message, self._site)
        check_position(position - self._station[:2], message.accuracy)
        self._scheme.locate(message.vehicle_id, Fix(message.stamp_ns, position, message.accuracy))

    def _report(self, report: BeamReport) -> None:
        check_report(report)
        count = len(self._codebook.columns(report.beams))
        self._on_report(report)
        if count >= (1 if self._scheme.takes_levels else 2):  # One alone says nothing of direction.
            self._scheme.report(report)
