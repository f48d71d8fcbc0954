from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import beams_in

from som_ros.cli.demo import JUNCTION, PROBES, VEHICLE
from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.evaluate.followed_link import follow_link
from som_ros.evaluate.link_film import LinkFilm
from som_ros.recording.bag import Bag
from som_ros.recording.replay import graph_for, replay
from som_ros.views.blockage import blocker_of
from som_ros.views.shapes import aim_of


@pytest.fixture(scope="module")
def link():
    return follow_link(Bag(JUNCTION), VEHICLE, PROBES)


def test_the_bus_is_announced_and_named_and_the_beam_turns_to_a_better_way(link):
    slots, rsu = link.ours.slots, link.bag.site.rsu
    cut, start = slots["blocked"], slots["blocked"].argmax()
    assert slots["announces"][start - 10 : start].any()
    assert not slots["announces"][: start - 15].any()
    last = link.ours.beams[-1]
    tracks = [event.message for event in link.ours.events if event.topic == topics.TRACKS]
    assert blocker_of(last, tracks[-1])[0, 3] > 9  # Nothing but a bus is so long.
    assert max(abs(aim_of(rsu, beam)[0] - np.sin(beam.angle)) for beam in link.ours.beams[start:]) > 0.12
    assert slots["rate"][cut].mean() > link.straight.slots["rate"][cut].mean() + 0.5


def test_both_schemes_hear_of_their_own_probes(link):
    for service in link.ours, link.straight:
        reports = (event.message for event in service.events if event.topic == topics.REPORT)
        tried = {report.stamp_ns: report.beams for report in reports if report.vehicle_id == VEHICLE}
        for stamp_ns, beam in zip(service.slots["target_ns"], service.beams, strict=True):
            assert tried[stamp_ns].tolist() == beam.beams[:PROBES].tolist()


def test_the_summary_counts_the_warning_and_the_first_cut_alone(link):
    slots = link.ours.slots[:20].copy()
    slots["blocked"], slots["announces"], slots["rate"], slots["best_rate"] = False, False, 9, 10
    slots["blocked"][[14, 15, 18]], slots["announces"][[1, 9, 10, 13]], slots["rate"][14:16] = True, True, 6
    straight = slots.copy()
    straight["rate"] /= 2
    made = replace(
        link, ours=link.ours._replace(slots=slots), straight=link.straight._replace(slots=straight)
    )
    for words in "at 1.4 s", "0.5 s earlier", "3 of the 5", "carries 6.0", "gives 3.0", "best beam 10.0":
        assert words in made.summary()
    slots["announces"] = False
    assert "no warning" in made.summary()
    slots["blocked"] = False
    assert "Nothing cuts" in made.summary()


def test_a_replay_with_the_reports_gives_the_same_beams(link, tmp_path):
    link.write_with_reports(tmp_path / "bag")
    bag = Bag(tmp_path / "bag")
    ours, again = (
        {(beam.vehicle_id, beam.stamp_ns): beam.beams[:PROBES].tolist() for beam in beams_in(events)}
        for events in (link.ours.events, replay(bag, graph_for(bag, {})))
    )
    assert ours == again


def test_the_film_has_a_frame_for_each_slot(link, tmp_path):
    LinkFilm(link).save(tmp_path / "a.mp4", tmp_path / "a.png")
    film = cv2.VideoCapture(str(tmp_path / "a.mp4"))
    assert film.get(cv2.CAP_PROP_FRAME_COUNT) == len(link.ours.slots)
    first, still = film.read()[1], cv2.imread(str(tmp_path / "a.png"))
    changed = np.abs(first.astype(int) - still).max(axis=2) > 100
    assert changed[:420, :760].any() and changed[:420, 770:].any()


def test_a_vehicle_without_traced_paths_is_refused(street):
    for bag, name in (Bag(JUNCTION), "nobody"), (street, VEHICLE):
        with pytest.raises(SomError, match="no ray-traced paths"):
            follow_link(bag, name, PROBES)
