"""From a recording to its coverage."""

from __future__ import annotations

from functools import partial

import numpy as np

from som_ros.channel.confidence import FOLIAGE_TOLERANCE
from som_ros.core.errors import SomError
from som_ros.core.geometry import Array, Pose
from som_ros.core.progress import say
from som_ros.core.site import Site
from som_ros.evaluate.coverage.blockage import traffic_shares
from som_ros.evaluate.coverage.emptiness import ever_empty, lasting_views
from som_ros.evaluate.coverage.maps import Coverage, Surface
from som_ros.evaluate.coverage.power import powers_at
from som_ros.evaluate.coverage.request import Request
from som_ros.evaluate.coverage.road import cell_centres, is_near_ground, on_ground, surface_at
from som_ros.evaluate.coverage.scans import scans_of
from som_ros.evaluate.coverage.street import outlines_of, street_of
from som_ros.evaluate.coverage.survey import Survey, survey_of
from som_ros.evaluate.coverage.traffic import NO_HULLS, traffic_of
from som_ros.propagation.tracer import Tracer
from som_ros.radio.codebook import Codebook
from som_ros.recording.bag import Bag
from som_ros.recording.placement import placed_site
from som_ros.world.sight import unseen_lengths

_LEAST_WATCHED = 0.5  # of the time, under which the share blocked is not known


def coverage_of(bag: Bag, request: Request, pole: str = "") -> Coverage:
    """For the pole of this name, or the first. Every pole's sensors serve it."""
    if not bag.site.rsu:
        raise SomError(f"{bag.site_file} has no pole: coverage needs an rsu section with a beam_array")
    bag.site.at_pole(pole)  # A wrong name, like a bad codebook file below, fails before the long part.
    scans, whole = scans_of(bag, request.duration), placed_site(bag)
    site = whole.at_pole(pole)
    Codebook.of(array := site.need_rsu().beam_array)
    say(f"Surveying {bag.path} for pole {site.need_rsu().id}.")
    return coverage_in(survey_of(whole, scans, request.centre(array)), site, request)


def coverage_in(survey: Survey, site: Site, request: Request) -> Coverage:
    """For the first pole of a site whose mounts are placed. One survey serves many requests."""
    array = site.need_rsu().beam_array
    antenna, rpy, height = request.mount(array, survey)
    x, y = (cell_centres(middle, request.range, request.cell) for middle in antenna[:2])
    places = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
    feet, views = on_ground(survey.terrain, places), lasting_views(survey)
    near = np.flatnonzero(np.hypot(*(places - antenna[:2]).T) <= request.range)
    near = near[is_near_ground(survey, places[near])]
    bare = Tracer(street_of(survey, NO_HULLS, antenna, feet[near]), array.carrier)
    traffic = traffic_of(survey, partial(ever_empty, views=views, tracer=bare))
    street = street_of(survey, traffic.parked, antenna, feet[near])
    tracer, surface = Tracer(street, array.carrier), np.zeros(len(places), np.uint8)
    surface[near] = surface_at(feet[near], traffic, views, tracer)
    if not len(cells := np.flatnonzero(surface >= Surface.OPEN)):
        raise SomError(f"no scan shows open ground within {request.range:g} m of the mount")
    receivers = feet[cells] + (0, 0, request.receiver_height)

    def as_map(values: Array, chosen: Array | slice = slice(None)) -> Array:
        whole = np.full(len(places), np.nan, np.float32)
        whole[cells[chosen]] = values
        return whole.reshape(len(y), len(x))

    is_cut = tracer.is_cut(antenna, receivers, FOLIAGE_TOLERANCE)
    unseen = unseen_lengths(views, np.stack(np.broadcast_arrays(antenna, receivers), axis=1))
    is_clear = ~is_cut & (unseen <= request.max_unseen)
    is_known = is_cut | is_clear

    blocked, clear = is_cut.astype(float), np.zeros(len(cells))
    blocked[is_clear], clear[is_clear] = traffic_shares(
        traffic.snapshots, antenna, receivers[is_clear], (height, request.receiver_height), request.max_unseen
    )
    is_watched = (watched := blocked + clear) >= _LEAST_WATCHED

    found = powers_at(
        tracer, array, Pose.from_rpy(antenna, rpy), receivers[is_known], views, request.max_unseen
    )
    return Coverage(
        x=x,
        y=y,
        surface=surface.reshape(len(y), len(x)),
        ground_height=as_map(feet[cells, 2]),
        **{name: as_map(values, is_known) for name, values in found._asdict().items()},
        line_of_sight=as_map(is_clear[is_known], is_known),
        unseen_length=as_map(unseen),
        blocked_share=as_map(blocked[is_watched] / watched[is_watched], is_watched),
        watched_share=as_map(watched),
        mount_position=antenna,
        mount_rpy=rpy,
        mount_height=height,
        pole_position=np.array(array.position),
        receiver_height=request.receiver_height,
        max_unseen=request.max_unseen,
        cell=request.cell,
        carrier=array.carrier,
        duration=survey.duration,
        outlines=outlines_of(street.faces),
        sensors=survey.sensors,
        site=site.name,
        pole=site.need_rsu().id,
        frame=site.frame,
    )
