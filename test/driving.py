"""Exact sensor readings of known motion, and the beams that they give."""

from itertools import product

import numpy as np
from helpers import EXACT_SITE, RSU_SITE, SECOND, beams_in, csi, ns, plane_waves

from som_ros.core import topics
from som_ros.core.messages import CameraFeatures, DepthFeatures, Event
from som_ros.graph.graphs import rsu_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.radio.arrays import angle_to

ARRAY = RSU_SITE.rsu.beam_array.pose


def driving(x, y, speed):
    return lambda time: np.array([x + speed * time, y, 1.6])


CAR = driving(-12, 11, 12)


def frames(objects, times, hidden=lambda course, time: False):
    for time in times:
        roofs = np.reshape([c(time) - [0.15, 0, 0.1] for c in objects if not hidden(c, time)], (-1, 3))
        seen = DepthFeatures(
            stamp_ns=ns(time),
            roofs=roofs,
            cuboids=np.column_stack([roofs * [1, 1, 0.5], np.tile([4.5, 1.8, 1.5, 0], (len(roofs), 1))]),
            clipped=np.zeros(len(roofs)),
        )
        yield Event(topics.DEPTH_FEATURES, ns(time), seen)


def detections(objects, times, camera=RSU_SITE.rsu.camera):
    """A 640 x 360 pinhole camera's boxes around cars of 4.5 x 1.8 x 1.5 m, whose antennas are 1.6 m up."""
    focal, size = 270.0, np.array([640, 360])
    corners = np.array(list(product((-2.25, 2.25), (-0.9, 0.9), (-1.6, -0.1))))
    for time in times:
        boxes = []
        for course in objects:
            ahead, left, up = camera.pose.to_local(course(time) + corners).T
            pixels = (size / 2 - focal * np.column_stack([left, up]) / ahead[:, None]).clip(0, size)
            boxes.append([*pixels.min(axis=0), *pixels.max(axis=0)])
        seen = CameraFeatures(
            stamp_ns=ns(time),
            width=640,
            height=360,
            intrinsics=np.array([focal, focal, 319.5, 179.5]),
            boxes=np.array(boxes),
            scores=np.full(len(boxes), 0.9),
            angles=np.zeros((len(boxes), 3)),
        )
        yield Event(topics.CAMERA_FEATURES, ns(time), seen)


def soundings(name, course, times, array=RSU_SITE.rsu.csi_array, echo=0.0):
    for time in times:
        sine = np.sin(angle_to(array.pose, course(time)))
        response = plane_waves([(sine, 0, 1), (sine - 0.4, 90e-9, echo)], array.antennas, array.spacing)
        yield Event(topics.CSI, ns(time), csi(response, ns(time), name))


def predicted(*streams, site=EXACT_SITE, **settings):
    events = sorted((event for stream in streams for event in stream), key=lambda event: event.time_ns)
    return beams_in(Pipeline(site, rsu_graph(site, {"beam_predictor": settings}, {})[-2:]).run(events))


def errors(beams, course, name="car", start=0.4):
    chosen = [beam for beam in beams if beam.vehicle_id == name and beam.stamp_ns >= ns(start)]
    assert len(chosen) > 3
    return np.abs([b.angle - angle_to(ARRAY, course((b.target_ns - ns(0)) / SECOND)) for b in chosen])


TIMES = np.arange(20) / 10
