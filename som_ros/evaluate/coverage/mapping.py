"""From a recording to its coverage."""

from __future__ import annotations

import numpy as np

from som_ros.core.errors import SomError
from som_ros.core.geometry import NANOSECONDS, Array, Pose, unit
from som_ros.core.site import Site
from som_ros.core.site_arrays import NOMINAL_RADIO
from som_ros.evaluate.coverage.blockage import MOST_UNSEEN, traffic_shares
from som_ros.evaluate.coverage.maps import Coverage, Surface
from som_ros.evaluate.coverage.power import powers_at
from som_ros.evaluate.coverage.request import Request
from som_ros.evaluate.coverage.road import cell_centres, is_near_ground, lasting_views, on_ground, surface_at
from som_ros.evaluate.coverage.scans import scans_of
from som_ros.evaluate.coverage.survey import Survey, survey_of
from som_ros.evaluate.coverage.traffic import standing_geometry, traffic_of
from som_ros.propagation.tracer import Tracer
from som_ros.radio.traced import TracedRadio
from som_ros.recording.bag import Bag
from som_ros.recording.placement import placed_site
from som_ros.world.geometry import Faces
from som_ros.world.sight import unseen_lengths

_FOLIAGE = 0.5  # m of crowns that end a line of sight, as for the channel model
_LEAST_WATCHED = 0.5  # of the time, under which the share blocked is not known
_UPRIGHT = 0.3  # The greatest z of the normal of a face that is drawn from above: a lean of 17 degrees.


def coverage_of(bag: Bag, request: Request, pole: str = "") -> Coverage:
    """For the pole of this name, or the first. Every pole's sensors serve it."""
    bag.site.at_pole(pole).need_rsu()
    scans, site = scans_of(bag, request.duration), placed_site(bag).at_pole(pole)
    TracedRadio(array := site.need_rsu().beam_array)  # A bad codebook file fails before the long part.
    return coverage_in(survey_of(scans, request.centre(array)), site, request)


def coverage_in(survey: Survey, site: Site, request: Request) -> Coverage:
    """For the first pole of a site whose mounts are placed. One survey serves many requests."""
    array = site.need_rsu().beam_array
    antenna, rpy = request.mount(array, survey)
    height = float(antenna[2] - on_ground(survey.terrain, antenna[None, :2].copy())[0, 2])
    x, y = (cell_centres(middle, request.range, request.cell) for middle in antenna[:2])
    places = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    feet, views, traffic = on_ground(survey.terrain, places), lasting_views(survey), traffic_of(survey)
    near = np.flatnonzero(np.hypot(*(places - antenna[:2]).T) <= request.range)
    near = near[is_near_ground(survey, places[near])]
    geometry = standing_geometry(survey, traffic, antenna, feet[near])
    tracer, surface = Tracer(geometry, array.carrier), np.zeros(len(places), np.uint8)
    surface[near] = surface_at(feet[near], traffic, views, tracer)
    if not len(cells := np.flatnonzero(surface >= Surface.OPEN)):
        raise SomError(f"no scan shows open ground within {request.range:g} m of the mount")
    receivers = feet[cells] + (0, 0, request.receiver_height)

    def as_map(values: Array, is_known: Array | bool = True) -> Array:
        whole = np.full(len(places), np.nan, np.float32)
        whole[cells] = np.where(is_known, values, np.nan)
        return whole.reshape(len(y), len(x))

    is_cut = tracer.is_cut(antenna, receivers, _FOLIAGE)
    is_seen = unseen_lengths(views, np.stack(np.broadcast_arrays(antenna, receivers), axis=1)) <= MOST_UNSEEN
    is_clear, blocked, clear = is_seen & ~is_cut, is_cut.astype(float), np.zeros(len(cells))
    moments = list(zip(traffic.moments, (moment.views for moment in survey.moments), strict=True))
    heights = np.array([height, request.receiver_height])
    blocked[is_clear], clear[is_clear] = traffic_shares(moments, antenna, receivers[is_clear], heights)
    watched = blocked + clear

    radio, found = TracedRadio(array), powers_at(tracer, array, Pose.from_rpy(antenna, rpy), receivers, views)
    has_power = (is_cut | is_seen) & (found.unseen <= MOST_UNSEEN)
    has_beam = has_power & (found.beam_gains > 0)
    sent = NOMINAL_RADIO["transmit_power"] if array.transmit_power is None else array.transmit_power
    stamps_ns = [moment.stamp_ns for moment in survey.moments]
    return Coverage(
        x=x,
        y=y,
        surface=surface.reshape(len(y), len(x)),
        ground_height=as_map(feet[cells, 2]),
        power_dbm=as_map(sent + _decibels(found.beam_gains), has_power),
        snr_db=as_map(_decibels(radio.snr(found.beam_gains)), has_power),
        path_gain_db=as_map(_decibels(found.path_gains), has_power),
        best_beam=as_map(radio.codebook.ids[found.columns], has_beam),
        best_beam_angle=as_map(radio.codebook.angles[found.columns], has_beam),
        line_of_sight=as_map(is_clear, is_cut | is_seen),
        blocked_share=as_map(blocked / np.maximum(watched, _LEAST_WATCHED), watched >= _LEAST_WATCHED),
        watched_share=as_map(watched),
        mount_position=antenna,
        mount_rpy=rpy,
        mount_height=height,
        pole_position=np.array(array.position),
        receiver_height=request.receiver_height,
        cell=request.cell,
        carrier=array.carrier,
        duration=(max(stamps_ns) - min(stamps_ns)) / NANOSECONDS,
        outlines=_outlines(geometry.faces),
        sensors=survey.sensors,
        site=site.name,
        pole=site.need_rsu().id,
        frame=site.frame,
    )


def _decibels(gains: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(10 * np.log10(gains))


def _outlines(faces: Faces) -> Array:
    """(n, 2, 2) the upright faces from above, by their diagonals."""
    corners = faces.corners
    normals = unit(np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]))
    return np.asarray(corners[np.abs(normals[:, 2]) < _UPRIGHT][:, ::2, :2])
