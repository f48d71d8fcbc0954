"""Learning a site for scheme `sweeps`, with no truth but the radio's own sweeps.

1. Each sweep's main lobe gives a fractional beam number. Sweeps averaged by it are the real patterns.
2. A Gaussian process maps position and velocity to that number, and another the box. Mounting errors, the
   GPS's lag and the antenna's place on the car are absorbed, so the mounts in the site file do not matter.
   Errors are modelled as shared within a pass, and their size comes from leaving passes out.
3. With no box and no recent report, the learned sweeps of like position and velocity also vote: a kernel
   estimate of that number's density, which may be skewed or have several peaks. The kernels, and their share
   beside the Gaussian process, are those that best foresee each pass from the others. A vehicle's first fix
   has no velocity, and no vote.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage, optimize, stats

from som_ros.beam.fixes import Fix, Fixes, Whereabouts
from som_ros.beam.site_model import CELLS, TWINS, Patterns, Road, SiteModel, bearings, box_features
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.features import FEATURES
from som_ros.core.geodesy import place_of
from som_ros.core.geometry import NANOSECONDS, Array
from som_ros.core.limits import check_count
from som_ros.core.messages import CameraFeatures, Event, Status, VehiclePosition
from som_ros.core.models import ModelCard, site_identity
from som_ros.core.site import Site
from som_ros.graph.clocks import clock_offsets, corrected
from som_ros.learn.gaussian_process import Samples, fit_regressor
from som_ros.learn.neighbours import fit_neighbours
from som_ros.learn.tables import save_tables
from som_ros.radio.codebook import TAIL_DEGREES, Codebook
from som_ros.recording.bag import Bag
from som_ros.recording.sweeps import Sweep

_FEWEST_PASSES, _FEWEST_SAMPLES, _MOST_BEAMS = 3, 50, 512


class Example(NamedTuple):
    sweep: Sweep
    where: Whereabouts
    boxes: Array  # Of every vehicle in the frame of that moment.


def examples_of(bag: Bag, sweeps: Sequence[Sweep], events: Sequence[Event]) -> list[Example]:
    """Each sweep with what the predictor would have known at its stamp."""
    bag.need(topics.POSITION, "learning a site")
    offsets = clock_offsets(bag.site)
    messages = sorted((corrected(e.topic, e.message, offsets) for e in events), key=lambda m: m.stamp_ns)
    frames = [m for m in messages if isinstance(m, CameraFeatures) and m.status != Status.INVALID]
    positions = [m for m in reversed(messages) if isinstance(m, VehiclePosition)]
    fixes: dict[str, Fixes] = defaultdict(Fixes)
    examples, half_ns = [], bag.site.need_rsu().slot * NANOSECONDS / 2
    for sweep in sweeps:
        while positions and positions[-1].stamp_ns <= sweep.stamp_ns:
            fix = positions.pop()
            if np.isfinite([fix.latitude, fix.longitude]).all() or np.isfinite(fix.position[:2]).all():
                fixes[fix.vehicle_id].add(Fix(fix.stamp_ns, place_of(fix, bag.site), fix.accuracy))
        index = bisect.bisect_left(frames, sweep.stamp_ns - half_ns, key=lambda frame: frame.stamp_ns)
        near = [frame for frame in frames[index : index + 8] if frame.stamp_ns <= sweep.stamp_ns + half_ns]
        frame = min(near, key=lambda frame: abs(frame.stamp_ns - sweep.stamp_ns), default=None)
        with suppress(SomError):
            where = fixes[sweep.vehicle_id].at(sweep.stamp_ns, sweep.stamp_ns)
            examples.append(Example(sweep, where, box_features(frame) if frame else np.zeros((0, 3))))
    return examples


def learn_site(site: Site, examples: Sequence[Example], path: Path, bags: Sequence[str] = ()) -> None:
    """`bags` are the digests of those that were learned whole."""
    array = site.need_rsu().beam_array
    codebook = Codebook.of(array)
    codebook.need_line("scheme sweeps")
    check_count(len(codebook.ids), _MOST_BEAMS, "beams to learn")
    examples = sorted(examples, key=lambda example: example.sweep[:2])
    card = ModelCard(
        scheme="sweeps",
        trained_on=(site.name,),
        bound_to=site_identity(site, "sweeps"),
        constants={"beams": codebook.ids[np.argsort(codebook.ranks)].tolist(), "bags": list(bags)},
        features=dict(FEATURES["sweeps"]),
    )
    save_tables(_fit(examples, np.array(array.position[:2])).tables(), card, path)


def _fit(examples: Sequence[Example], station: Array) -> SiteModel:
    passes = np.unique([example.sweep.vehicle_id for example in examples], return_inverse=True)[1]
    moving = np.array([example.where.velocity is not None for example in examples], bool)
    if not _is_enough(passes[moving]):
        raise SomError(
            f"learning a site takes {_FEWEST_SAMPLES} sweeps with positions from {_FEWEST_PASSES} passes; "
            f"there are {moving.sum()} from {len(set(passes[moving]))}"
        )
    powers = np.array([example.sweep.powers_db for example in examples])
    places, beams = _peaks(powers), powers.shape[1]
    # A blocked path lets a reflection win for a moment.
    steady = np.abs(places - ndimage.median_filter(places, 7)) < max(beams / 16, 2)
    times = np.array([e.sweep.stamp_ns - examples[0].sweep.stamp_ns for e in examples]) / NANOSECONDS
    road = _road(
        [examples[i].where for i in np.flatnonzero(moving & steady).tolist()],
        places[moving & steady],
        station,
    )
    still = np.array([road.features(e.where._replace(velocity=None)) for e in examples])
    full = np.array(
        [road.features(e.where) if m else np.full(5, np.nan) for e, m in zip(examples, moving, strict=True)]
    )
    boxes = _own_boxes([example.boxes for example in examples], places, beams)
    regressors, errors = {}, {}
    for name, rows in {"place": still, "motion": full, "box": boxes, "all": np.hstack([full, boxes])}.items():
        usable, errors[name] = steady & np.isfinite(rows).all(axis=1), np.full(len(rows), np.nan)
        if name == "place" or _is_enough(passes[usable]):
            regressors[name], errors[name][usable] = fit_regressor(
                Samples(rows, places, passes, times).where(usable), beams
            )
    for name in regressors.keys() & TWINS:
        # More inputs help at one site, and at another mostly tell one pass from the next.
        shares = np.linspace(0, 1, 11)
        mixed = np.outer(shares, errors[name]) + np.outer(1 - shares, errors[TWINS[name]])
        best = np.nanmean(np.abs(mixed), axis=1).argmin()
        regressors[name] = regressors[name]._replace(share=shares[best])
        errors[name] = mixed[best]
    model, usable = SiteModel(road, _patterns(places, powers), regressors), steady & moving
    found, scales = np.transpose([model.from_position(example.where) for example in examples])
    # An outlier was in no fit, so its error is a left-out one as it is.
    missed = np.where(np.isnan(errors["motion"]), places - found, errors["motion"])
    rival = stats.t.pdf(missed, TAIL_DEGREES, scale=scales)[usable]
    samples = Samples(full, places, passes, times).where(usable)
    return model._replace(neighbours=fit_neighbours(samples, rival))


def _is_enough(passes: Array) -> bool:
    return len(passes) >= _FEWEST_SAMPLES and len(set(passes)) >= _FEWEST_PASSES


def _peaks(powers_db: Array) -> Array:
    """The middle of each sweep's main lobe, in beams."""
    powers, beams = (
        10 ** ((powers_db - powers_db.max(axis=1, keepdims=True)) / 10),
        np.arange(powers_db.shape[1]),
    )
    floor = np.quantile(powers, 0.1, axis=1, keepdims=True)
    near = np.abs(beams - powers.argmax(axis=1)[:, None]) <= max(len(beams) // 10, 2)
    weights = near * (np.maximum(powers - floor - 0.6 * (1 - floor), 0) + 1e-9)
    return np.asarray(weights @ beams / weights.sum(axis=1))


def _patterns(places: Array, powers_db: Array) -> Patterns:
    losses = powers_db.max(axis=1, keepdims=True) - powers_db
    cells = np.arange(CELLS * (losses.shape[1] - 1) + 1)
    own = np.round(places * CELLS).astype(int)
    sums = np.zeros((len(cells), 1 + 3 * losses.shape[1]))
    np.add.at(sums, own, np.column_stack([np.ones(len(own)), losses, losses**2, losses == 0]))
    apart = (cells[:, None] - cells) / CELLS / 0.25
    smooth = (np.exp(-(apart**2) / 2) + 1e-3 / (1 + apart**2) ** 3) @ sums  # The tails bridge any gap.
    mean, square, wins = np.split(smooth[:, 1:] / smooth[:, :1], 3, axis=1)
    return Patterns(mean, np.sqrt(np.maximum(square - mean**2, 0)), wins / wins.sum(axis=1, keepdims=True))


def _road(moving: Sequence[Whereabouts], places: Array, station: Array) -> Road:
    """The road's axes, and the array's position and the fixes' lag that best explain the peaks."""
    points = np.array([where.place for where in moving])
    centre = points.mean(axis=0)
    # Not the points' own axis, which runs askew where two lanes are covered over different stretches.
    along, across = np.linalg.svd(np.array([where.velocity for where in moving]), full_matrices=False)[2]
    axes = np.column_stack([across * (np.sign(across @ (centre - station)) or 1), along])
    start = np.r_[(station - centre) @ axes, 0, 0, 0]
    road = Road(centre, axes, start, 2 * np.unique(np.round(points / 2), axis=0))
    rows = np.array([road.features(where) for where in moving])

    def misfit(values: Array) -> Array:
        powers = np.vander(bearings(rows, values), 4)
        return np.append(
            powers @ np.linalg.lstsq(powers, places, rcond=None)[0] - places, 0.3 * (values - start)
        )

    return road._replace(station=optimize.least_squares(misfit, start, loss="soft_l1").x)


def _own_boxes(boxes: Sequence[Array], places: Array, beams: int) -> Array:
    """(n, 3): of each frame's boxes, the one that moves with the peak. NaN where none does."""
    own = np.full((len(boxes), 3), np.nan)
    frames, found = np.repeat(np.arange(len(boxes)), list(map(len, boxes))), np.vstack(boxes)
    if len(found) < _FEWEST_SAMPLES:
        return own
    middles, peaks, rng = found[:, 1:].mean(axis=1), places[frames], np.random.default_rng(0)
    curve, near = np.vander(middles, 4), beams / 16
    pairs = rng.integers(len(found), size=(300, 2))
    lines = (np.linalg.lstsq(curve[pair, 2:], peaks[pair], rcond=None)[0] for pair in pairs)
    errors = min(
        (np.abs(curve[:, 2:] @ line - peaks) for line in lines), key=lambda e: np.minimum(e, near).sum()
    )
    for _ in range(3):
        errors = np.abs(
            curve @ np.linalg.lstsq(curve[errors < near], peaks[errors < near], rcond=None)[0] - peaks
        )
    for index in np.argsort(-errors):
        if errors[index] < 2 * near:
            own[frames[index]] = found[index]
    return own
