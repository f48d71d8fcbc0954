"""`som coverage` against Sionna RT's radio map, the true traffic, and the links that a bag has traced.

It resumes. Remove out/results/coverage-truth-* to work the truth out again.
"""

from __future__ import annotations

import som_ros.cli  # noqa: F401  # isort: skip  # Before NumPy, so that BLAS gets one thread.

import argparse
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import table
from coverage_truth import TrueJunction, Truth
from scipy.constants import speed_of_light
from street_bags import make_missing, recipes

from som_ros.beam.truth import courses
from som_ros.core import topics
from som_ros.core.geometry import Array, Pose
from som_ros.core.messages import PathTruth, VehicleTruth
from som_ros.core.spread import in_turn
from som_ros.evaluate.coverage.mapping import coverage_in
from som_ros.evaluate.coverage.maps import Coverage
from som_ros.evaluate.coverage.request import Request
from som_ros.evaluate.coverage.scans import scans_of
from som_ros.evaluate.coverage.survey import Survey, survey_of
from som_ros.radio.metrics import decibels
from som_ros.radio.traced import TracedRadio, is_served
from som_ros.recording.bag import Bag
from som_ros.recording.true_site import true_pole

_WEAKEST = -125.0  # dB of path gain, at which the array's full gain of 21 dB leaves 3 dB under the noise
_GANTRY_AHEAD, _GANTRY_HEIGHT, _GANTRY_TILT = 8.0, 8.0, 15.0  # m, m and degrees: the other mount
_SELDOM, _MOSTLY = 0.1, 0.5  # shares of time blocked
_SAME_HEIGHT = 0.3  # m from the map's receivers within which a traced antenna is compared with them
_OWN_ECHO = 3.0  # m from an antenna within which a path has met its own vehicle

Columns = dict[str, Array]  # with a row for each cell of road, or for each traced slot


def road_columns(found: Coverage, truth: Truth) -> Columns:
    """Of the cells that the array serves. Behind it stands its own mast."""
    served = is_served(Pose.from_rpy(truth.antenna, found.mount_rpy), truth.receivers)
    maps = "path_gain_db", "line_of_sight", "blocked_share"
    columns = {name: getattr(found, name).ravel()[truth.cells] for name in maps}
    distances = np.linalg.norm(truth.receivers - truth.antenna, axis=1)
    columns |= {
        "is_cut": truth.is_cut,
        "true_gain_db": truth.path_gains_db,
        "free_space_db": 2 * decibels(speed_of_light / found.carrier / (4 * np.pi * distances)),
        "true_share": truth.blocked_shares,
    }
    return {name: values[served] for name, values in columns.items()}


def traced_columns(found: Coverage, truth: Truth, bag: Bag) -> Columns:
    """Of the slots in which a served vehicle's antenna is in a known cell, at about the receivers' height."""
    pole, rows, true_shares = true_pole(bag), [], np.full(found.surface.shape, np.nan)
    true_shares.flat[truth.cells] = truth.blocked_shares
    radio, driven = TracedRadio(pole.beam_array), courses(bag.read(topics.TRUTH_VEHICLES, VehicleTruth))
    for paths in bag.read(topics.TRUTH_PATHS, PathTruth):
        if paths.tx_id != pole.id:
            continue
        x, y, z = antenna = driven[paths.rx_id].at(paths.stamp_ns)
        cell = np.abs(found.y - y).argmin(), np.abs(found.x - x).argmin()
        shares, beam = (found.blocked_share[cell], true_shares[cell]), found.best_beam[cell]
        is_level = abs(z - found.ground_height[cell] - found.receiver_height) < _SAME_HEIGHT
        if is_level and is_served(radio.pose, antenna) and np.isfinite([*shares, beam]).all():
            own = paths.point_paths[np.linalg.norm(paths.points - antenna, axis=1) < _OWN_ECHO]
            bare = replace(paths, gains=paths.gains * ~np.isin(np.arange(len(paths.gains)), own))
            snrs = decibels(radio.snr(np.array([radio.gains(paths), radio.gains(bare)])))
            loss = snrs[0].max() - snrs[0, radio.codebook.columns(np.array([int(beam)]))[0]]
            rows.append([not paths.line_of_sight, *shares, loss, *(found.snr_db[cell] - snrs.max(axis=1))])
    names = "is_blocked", "blocked_share", "true_share", "loss_db", "error_db", "bare_error_db"
    return dict(zip(names, np.reshape(rows, (-1, len(names))).T, strict=True))


def compared(bag: Bag, survey: Survey) -> Iterator[tuple[str, Coverage, Truth]]:
    """For the present mount, whose true pose the command is not told, and for a gantry over the road."""
    junction, found = TrueJunction(bag), coverage_in(survey, bag.site, Request())
    yield "present", found, junction.truth_for(found, "present", None)
    place = bag.site.need_rsu().beam_array.pose.apply(np.array([_GANTRY_AHEAD, 0, 0]))[:2]
    heading = math.degrees(math.atan2(-place[1], -place[0]))  # Towards the junction's middle.
    found = coverage_in(survey, bag.site, Request(tuple(place), _GANTRY_HEIGHT, heading, _GANTRY_TILT))
    yield "gantry", found, junction.truth_for(found, "gantry", _GANTRY_HEIGHT)


def _mean(values: Array, form: str = ".3f") -> str:
    return format(values.mean(), form) if len(values) else "-"


def _sizes(errors: Array) -> str:
    return "{:.1f}, {:.1f}".format(*np.percentile(np.abs(errors), (50, 90))) if len(errors) else "-"


def power_row(road: Columns) -> dict[str, str]:
    ours, true, free = (
        np.maximum(road[name], _WEAKEST) for name in ("path_gain_db", "true_gain_db", "free_space_db")
    )
    is_known, is_cut = ~np.isnan(ours), road["is_cut"] > 0
    lit, shaded = is_known & ~is_cut, is_known & is_cut & (np.maximum(ours, true) > _WEAKEST)
    return {
        "Cells": str(len(ours)),
        "Known": _mean(is_known, ".2f"),
        "Sight right": _mean((road["line_of_sight"] == ~is_cut)[is_known], ".2f"),
        "In sight": f"{_sizes((ours - true)[lit])} ({lit.sum()})",
        "In shadow": f"{_sizes((ours - true)[shaded])} ({shaded.sum()})",
        "Mean in shadow": _mean((ours - true)[shaded], "+.1f"),
        "Free space: in sight": _sizes((free - true)[lit]),
        "Free space: in shadow": _sizes((free - true)[shaded]),
    }


def blockage_row(road: Columns) -> dict[str, str]:
    ours, true = road["blocked_share"], road["true_share"]
    is_known, errors = ~np.isnan(ours), np.abs(ours - true)
    is_open = is_known & (road["line_of_sight"] == 1) & (road["is_cut"] == 0)
    return {
        "Known": _mean(is_known, ".2f"),
        "True mean": _mean(true[is_known]),
        "Mean error": _mean(errors[is_known]),
        "Traffic alone: true mean": _mean(true[is_open]),
        "Traffic alone: mean error": _mean(errors[is_open]),
        "Called seldom, is mostly": _mean(true[ours < _SELDOM] > _MOSTLY),
        "Called mostly, is seldom": _mean(true[ours > _MOSTLY] < _SELDOM),
    }


def traced_row(slots: Columns) -> dict[str, str]:
    shares, is_blocked = slots["blocked_share"], slots["is_blocked"] > 0
    row = {
        "Slots": str(len(shares)),
        "Clear: loss of the map's beam": _sizes(slots["loss_db"][~is_blocked]),
        "Clear: error of its power": _sizes(slots["error_db"][~is_blocked]),
        "The same, less the vehicle's echoes": _sizes(slots["bare_error_db"][~is_blocked]),
    }
    bins = np.digitize(shares, (_SELDOM, _MOSTLY))
    for index, name in enumerate(("Seldom", "Sometimes", "Mostly")):
        held = bins == index
        means = (_mean(values[held], ".2f") for values in (shares, slots["true_share"], is_blocked))
        row[f"{name}: map, true traffic, traced"] = f"{', '.join(means)} ({held.sum()})"
    return row


def _table(title: str, row_of: Callable[[Columns], dict[str, str]], parts: dict[str, Columns]) -> None:
    """A row for each site, and one for all their cells or slots together."""
    pooled = {
        name: np.concatenate([part[name] for part in parts.values()]) for name in next(iter(parts.values()))
    }
    rows = [{"Site": name, **row_of(columns)} for name, columns in (parts | {"all": pooled}).items()]
    table(title, list(rows[0]), (list(row.values()) for row in rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    about = "of `som simulate junction`, without --tracks or --scene; sites 200 and 201 by default"
    parser.add_argument("bags", type=Path, nargs="*", help=about)
    if not (paths := parser.parse_args().bags):
        make_missing(wanted := recipes(Path(), validation=False)["junctions"][:2], in_turn)
        paths = [recipe.path for recipe in wanted]
    roads, slots = defaultdict[str, dict[str, Columns]](dict), {}
    for bag in map(Bag, paths):
        survey = survey_of(bag.site, scans_of(bag), bag.site.need_rsu().beam_array.pose.position)
        for mount, found, truth in compared(bag, survey):
            roads[mount][bag.path.name] = road_columns(found, truth)
            if mount == "present":
                slots[bag.path.name] = traced_columns(found, truth, bag)
    print("Errors in dB are a median and a 90th percentile. A count is in brackets.")
    for mount, parts in roads.items():
        _table(f"Path gain against Sionna RT's radio map: {mount} mount", power_row, parts)
        _table(f"Share of time blocked against the true traffic: {mount} mount", blockage_row, parts)
    _table("The present mount against the traced links", traced_row, slots)


if __name__ == "__main__":
    main()
