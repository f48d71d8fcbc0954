"""Beam schemes that only note what they are given, and sites and messages for them."""

import numpy as np
from helpers import RSU_SITE, SECOND, changed, ns

from som_ros.beam.scheme import BeamScheme, Estimate
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.messages import CsiFeatures, Event, Outlines, Tracks, VehiclePosition
from som_ros.core.sensors import Cloud, Detections3D
from som_ros.graph.graphs import rsu_graph
from som_ros.graph.pipeline import Pipeline

MOUNT = {"position": (1.0, 2.0, 5.0), "rpy": (0.0, 0.2, 1.0)}
BARE_SITE = changed(RSU_SITE, "rsu", camera=None, depth=None)
CUBOID = (3.0, 12.0, 0.8, 4.5, 1.8, 1.6, 0.3)


class Noting(BeamScheme):
    """It counts the messages as what it has learned, and raises an alarm for a vehicle called knocked."""

    sensed = []

    def __init__(self, site, model):
        super().__init__(site, model)
        self.count, self.last, Noting.sensed = 0, {}, []

    def observe(self, features):
        pass

    def sense(self, sensor, message):
        self.count += 1
        self.last[sensor] = message
        Noting.sensed.append((sensor, message))

    def predict(self, vehicle_id, stamp_ns, target_ns):
        return Estimate(self.count / 1e4, 0.01, alarm="the camera has moved" * (vehicle_id == "knocked"))

    def tracks(self, stamp_ns):
        found = [each.cuboids for each in self.last.values() if isinstance(each, Detections3D)]
        count = len(cuboids := np.vstack([np.zeros((0, 7)), *found]))
        return Tracks(
            stamp_ns=stamp_ns,
            frame=self.site.frame,
            ids=np.arange(count) + 7,
            vehicle_ids=("",) * count,
            cuboids=cuboids,
            velocities=np.zeros((count, 3)),
            yaw_rates=np.zeros(count),
            covariances=np.tile([0.04, 0.01, 0.09], (count, 1)),
            antennas=np.full((count, 3), np.nan),
            unseen=np.zeros(count),
        )

    def estimates(self):
        return {"messages": str(self.count)}

    def learned(self):
        return {"count": self.count}

    def resume(self, learned):
        if learned["count"] < 0:
            raise SomError("the count is negative")
        self.count = learned["count"]


class WithRadar(Noting):
    inputs = {"radar/points": Cloud}


class Surveying(Noting):
    surveyed = []

    def __init__(self, site, model):
        super().__init__(site, model)
        Surveying.surveyed = []

    def survey(self, sensor, scan):
        Surveying.surveyed.append((sensor, scan))


def answers(site, *streams, scheme="Noting", **settings):
    """All that a pole's graph sends."""
    events = sorted((event for stream in streams for event in stream), key=lambda event: event.time_ns)
    parameters = {"beam_predictor": {"scheme": f"plain_schemes:{scheme}", **settings}}
    return list(Pipeline(site, rsu_graph(site, parameters, {})).run(events))


def sensed(sensor):
    return [message for name, message in Noting.sensed if name == sensor]


def stream(topic, make, times, late=0.0):
    return [Event(topic, ns(time) + round(late * SECOND), make(ns(time))) for time in times]


def bearings(times, topic=topics.CSI_FEATURES, name="car", **fields):
    return stream(topic, lambda stamp: CsiFeatures(stamp_ns=stamp, vehicle_id=name, **fields), times)


def fixes(times, late=0.0):
    known = {"frame": "map", "vehicle_id": "car", "position": np.array(CUBOID[:3]), "accuracy": 1.0}
    return stream(topics.POSITION, lambda stamp: VehiclePosition(stamp_ns=stamp, **known), times, late)


def outline(stamp_ns, **fields):
    usual = {
        "origin": np.array(MOUNT["position"]),
        "ray_steps": np.full(2, 0.01),
        "vertex_counts": np.array([3], np.int32),
        "vertices": np.array([[1, 9, 0], [5, 9, 0], [5, 11, 0]], np.float32),
        "levels": np.array([[0.0, 0.3, 1.5]]),
        "range_noise": np.array([0.03]),
        "free_sides": np.ones((1, 3), np.uint8),
        "elevations": np.array([-0.2, 0.0], np.float32),
        "ranges": np.zeros(10, np.uint8),
    }
    return Outlines(stamp_ns=stamp_ns, frame="map", **usual | fields)


def objects(stamp_ns, frame="map", cuboids=(CUBOID,), **fields):
    usual = {"cuboids": np.reshape(cuboids, (-1, 7)).astype(float), "deviations": np.full(len(cuboids), 0.2)}
    return Detections3D(stamp_ns=stamp_ns, frame=frame, **usual | fields)
