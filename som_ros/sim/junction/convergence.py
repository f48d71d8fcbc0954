"""How far a junction's true paths are from those of longer searches, ours and Sionna RT's own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from som_ros.core.geometry import Array
from som_ros.core.messages import PathTruth
from som_ros.radio.metrics import decibels
from som_ros.radio.traced import TracedRadio, is_served
from som_ros.sim.backend import rt
from som_ros.sim.junction.installation import equip
from som_ros.sim.junction.links import End, LinkTracer
from som_ros.sim.junction.passage import TICKS, point_on
from som_ros.sim.junction.place import make_place
from som_ros.sim.junction.search import DEPTH, Effort
from som_ros.sim.links import CARRIER, Paths
from som_ros.sim.run import Run
from som_ros.sim.sampled import distinct_truth, tensors
from som_ros.sim.world import World

THOROUGH = Effort(even_rays=60_000, aimed_rays=200_000, clear_tries=20_000_000, blocked_tries=20_000_000)
SIONNA_SAMPLES = 1_000_000  # Its default.
_SAME_DELAY, _SAME_AMPLITUDE = 1e-11, 0.06  # s, and 0.5 dB
Figures = dict[str, float]


def sampled_paths(world: World, stamp_ns: int, ends: dict[str, End], samples: int) -> list[PathTruth]:
    """What Sionna's own solver finds from the first end to each other: no diffuse paths, and each once."""
    scene, (source, *targets) = world.scene, ends
    world.tune(CARRIER)
    scene.get("world").mi_mesh.build_directed_edges()
    scene.tx_array = scene.rx_array = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
    devices = [
        (rt.Receiver if index else rt.Transmitter)(f"end{index}", end.position.tolist())
        for index, end in enumerate(ends.values())
    ]
    for device in devices:
        scene.add(device)
    found, valid = tensors(
        rt.PathSolver()(scene, max_depth=DEPTH, samples_per_src=samples, refraction=False, diffraction=True),
        DEPTH,
    )
    for device in devices:
        scene.remove(device.name)
    truths = []
    for index, target in enumerate(targets):
        paths = Paths(*(values[index, 0] for values in found)).take(valid[index, 0])
        truths.append(distinct_truth(stamp_ns, {name: ends[name] for name in (source, target)}, paths))
    return truths


def share_found(truth: PathTruth, reference: PathTruth) -> float:
    """The share of the reference's power in paths that the truth has too, by delay and amplitude."""
    amplitudes = np.abs(reference.gains)
    is_same = np.abs(reference.delays[:, None] - truth.delays) < _SAME_DELAY
    is_same &= np.abs(np.abs(truth.gains) / amplitudes[:, None] - 1) < _SAME_AMPLITUDE
    return float(np.sum(amplitudes[is_same.any(axis=1)] ** 2) / np.sum(amplitudes**2))


def convergence(
    site_ids: Iterable[int], frames: Sequence[int] = (0, 1, 30, 31, 60, 61), *, with_sionna: bool = True
) -> dict[str, Figures]:
    """On the first pole's scored, blocked links, against a thorough search.

    `truth` is the usual search, `reseeded` the same from another seed, and `sionna` Sionna's own.
    `between_seeds` and `truth_against_sionna` hold the first against the other two instead.
    A gain is the best beam's, a loss is that of choosing the beam on the search's paths, and
    flicker is the change in a link's error over one frame.
    """
    rows: dict[str, dict[tuple[str, int], Array]] = defaultdict(dict)
    for site_id in site_ids:
        for radio, frame, searches in _searches(site_id, frames, with_sionna):
            thorough = searches.pop("thorough")
            references = dict.fromkeys(searches, thorough) | {"between_seeds": searches["reseeded"]}
            if with_sionna:
                references["truth_against_sionna"] = searches["sionna"]
            for name, reference in references.items():
                for tried, wanted in zip(searches.get(name, searches["truth"]), reference, strict=True):
                    ours, best = radio.gains(tried), radio.gains(wanted)
                    if radio.snr(best.max()) >= 1:
                        found, chosen, most = decibels(
                            np.array([ours.max(), best[ours.argmax()], best.max()])
                        )
                        row = found - most, most - chosen, share_found(tried, wanted)
                        rows[name][f"{site_id} {tried.rx_id}", frame] = np.array(row)
    return {name: _figures(found) for name, found in rows.items()}


def _figures(rows: dict[tuple[str, int], Array]) -> Figures:
    errors, losses, shares = np.abs(list(rows.values())).T
    steps = [
        rows[link, frame + 1][0] - rows[link, frame][0] for link, frame in rows if (link, frame + 1) in rows
    ]
    return {
        "links": len(rows),
        "gain_error_median_db": float(np.median(errors)),
        "gain_error_90_db": float(np.percentile(errors, 90)),
        "gain_error_max_db": float(errors.max()),
        "flicker_90_db": float(np.percentile(np.abs(steps), 90)) if steps else np.nan,
        "same_best_beam": float(np.mean(losses == 0)),
        "beam_loss_mean_db": float(losses.mean()),
        "power_found_mean": float(shares.mean()),
    }


def _searches(
    site_id: int, frames: Sequence[int], with_sionna: bool
) -> Iterator[tuple[TracedRadio, int, dict[str, list[PathTruth]]]]:
    run = Run("junction", site_id, 0)
    place = make_place(run, max(frames) + 1, 1, None, None)
    array, passages = equip(place.stands[0], "rsu", run.site_rng("rsu")).beam_array, place.traffic.passages
    world, radio = World(place.scenery, [each.vehicle for each in passages], CARRIER), TracedRadio(array)
    usual = {"truth": LinkTracer(world), "reseeded": LinkTracer(world, seed=1)}
    thorough, pole = LinkTracer(world, THOROUGH, seed=2), End(array.pose.position, np.zeros(3))
    for frame in frames:
        motions = [passage.at(frame * TICKS) for passage in passages]
        world.place([motion.pose if motion else None for motion in motions])
        ends, blocked = {"rsu": pole}, []
        for passage in place.traffic.connected:
            if motion := passage.at(frame * TICKS):
                ends[passage.name] = end = End(*point_on(motion, passage.vehicle.antenna))
                is_scored = is_served(array.pose, end.position)
                if is_scored and world.is_cut(pole.position[None], end.position[None])[0]:
                    blocked.append(passage.name)
        if not blocked:
            continue
        links = [("rsu", name) for name in ends if name != "rsu"]  # All of them, as in a recording.
        searches = {
            name: [truth for truth in tracer.trace(0, ends, links, motions) if truth.rx_id in blocked]
            for name, tracer in usual.items()
        }
        searches["thorough"] = thorough.trace(0, ends, [("rsu", name) for name in blocked], motions)
        if with_sionna:
            searches["sionna"] = sampled_paths(
                world, 0, {n: ends[n] for n in ("rsu", *blocked)}, SIONNA_SAMPLES
            )
        yield radio, frame, searches
