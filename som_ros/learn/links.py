"""Each link snapshot of some bags, as a scheme sees it and as the ray tracer labels it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.constants import speed_of_light

from som_ros.channel.clusters import count_on, owners_of
from som_ros.channel.contacts import contact_features
from som_ros.channel.learned import network_inputs
from som_ros.channel.mirrors import Mirrors
from som_ros.channel.paper.counts import paper_features
from som_ros.channel.scheme import Link, Propagation, Rays
from som_ros.channel.truth import TruthIndex, labelled, share_of
from som_ros.core import topics
from som_ros.core.errors import OutputExists
from som_ros.core.files import staged
from som_ros.core.geometry import Array
from som_ros.core.messages import PathKind, PathTruth
from som_ros.core.progress import progress
from som_ros.core.site import Site
from som_ros.graph.graphs import replay_graph
from som_ros.graph.pipeline import Pipeline
from som_ros.learn.job import Job
from som_ros.recording.bag import Bag
from som_ros.recording.impairments import Impairment
from som_ros.recording.replay import features_key, front_end_events

Sample = dict[str, Array]
_MATCH = 2.0  # m, of distance on the map and difference in length together
_ROWS = "rows/"


class _Recorder(Mirrors):
    def __init__(self, site: Site, model: Path | None, truths: TruthIndex, samples: list[Sample]) -> None:
        super().__init__(site, model)
        self._truths, self._samples = truths, samples

    def propagate(self, link: Link) -> Propagation:
        found = super().propagate(link)
        truth = self._truths.find(link.tx.vehicle_id, link.rx.vehicle_id, link.tx.stamp_ns)
        if truth and len(truth.gains) and truth.has_points:
            seen = {
                "matched": _matched(link, found.rays, truth),
                "origin": link.antennas[0],
                "paper": paper_features(link, link.antennas[0]),
            }
            self._samples.append(network_inputs(link, found) | seen | _labels(link, truth))
        return found


def _labels(link: Link, truth: PathTruth) -> Sample:
    cuboids, is_label = link.clusters.cuboids, labelled(truth)
    owners = owners_of(truth.points, cuboids)
    kinds = np.full(len(truth.gains), PathKind.LINE_OF_SIGHT)
    kinds[truth.point_paths] = PathKind.GROUND
    # As in eq. 1, what touches only the ground or the link's own roofs goes with the ground.
    near_own = np.linalg.norm(truth.points[:, None] - link.antennas, axis=2).min(axis=1) < 3
    raised = (truth.points[:, 2] - link.ground(truth.points) > 0.3) & ~near_own
    kinds[truth.point_paths[raised]] = PathKind.STATIC
    kinds[truth.point_paths[raised & np.append(link.motions.dynamic, False)[owners]]] = PathKind.DYNAMIC
    points = truth.points[is_label & (owners >= 0)]
    return {
        "share": np.array(share_of(truth)),
        "in_sight": np.array(truth.line_of_sight),
        "distance": np.array(np.linalg.norm(truth.tx_position - truth.rx_position)),
        "counts": count_on(truth.points[is_label], cuboids),
        "powers": np.abs(truth.gains) ** 2,
        "delays": truth.delays,
        "kinds": kinds,
        "labelled": np.isin(np.arange(len(kinds)), truth.point_paths[is_label]),
        "label_axes": link.lengths(np.stack([points, points], axis=1)),
        "label_dynamic": link.motions.dynamic[owners[is_label & (owners >= 0)]],
    }


def _matched(link: Link, rays: Rays, truth: PathTruth) -> Array:
    """Whether each contact is a labelled interaction, of a path of about its ray's length."""
    _, contacts = contact_features(link, rays)
    is_label = labelled(truth)
    apart = np.linalg.norm(
        rays.points.reshape(-1, 1, 3)[contacts, :, :2] - truth.points[is_label, :2], axis=2
    )
    apart += np.abs(
        rays.lengths[contacts // 2, None] - speed_of_light * truth.delays[truth.point_paths[is_label]]
    )
    return np.asarray((apart < _MATCH).any(axis=1))


def link_samples(job: Job) -> tuple[list[Sample], list[Sample]]:
    """Those to train on and those to validate with."""
    samples, held_out = _of_bags(job, job.bags), _of_bags(job, job.validation)
    if job.random_split:
        return [s for s in samples if s["share"] == "train"], [
            s for s in samples if s["share"] == "validation"
        ]
    return samples, held_out


def _of_bags(job: Job, bags: Sequence[Bag]) -> list[Sample]:
    found: list[Sample] = []
    for bag in progress(bags, "tracing"):
        bag.need(topics.TRUTH_PATHS, "training")
        bag.site.need_v2x()
        nodes = [
            n for n in replay_graph(bag.site, {}, bag.types) if n.name in ("lidar_frontend", "channel_model")
        ]
        path = job.cache_folder / f"{features_key(bag, nodes, Impairment())}-links.npz"
        if not path.exists():
            samples: list[Sample] = []
            recorder = partial(
                _Recorder, truths=TruthIndex(bag.read(topics.TRUTH_PATHS, PathTruth)), samples=samples
            )
            events = front_end_events(bag, nodes, Impairment(), job.cache_folder)
            for _ in Pipeline(bag.site, [replace(nodes[-1], scheme=recorder)]).run(events):
                pass
            _save(samples, path)
        found += _load(path)
    return found


def _save(samples: Sequence[Sample], path: Path) -> None:
    """A field's rows of all samples in one array, beside how many each sample has, unless it is a scalar."""
    arrays: dict[str, Any] = {}
    for name in samples[0] if samples else ():
        values = [sample[name] for sample in samples]
        arrays[name] = np.concatenate(values) if values[0].ndim else np.array(values)
        arrays[_ROWS + name] = np.array([len(value) for value in values if value.ndim], int)
    with suppress(OutputExists), staged(path) as unfinished, unfinished.open("wb") as file:
        np.savez(file, **arrays)


def _load(path: Path) -> list[Sample]:
    with np.load(path) as saved:
        columns = {
            name: np.split(saved[name], rows.cumsum()[:-1])
            if len(rows := saved[_ROWS + name])
            else saved[name]
            for name in saved
            if not name.startswith(_ROWS)
        }
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
