"""A frame's boxes, shared out among all vehicles at once."""

import numpy as np
import pytest

from som_ros.beam.box_owners import BoxOwners, Claim


def claims(boxes, reach=0.0, **vehicles):
    """Places are in scales, and a GPS may be off by `reach` of them."""
    apart = {name: np.abs(np.array(boxes, float) - place) for name, place in vehicles.items()}
    return {name: Claim(each, (each < reach) & (each.min() >= 4)) for name, each in apart.items()}


@pytest.mark.parametrize(
    ("boxes", "vehicles", "expected"),
    [
        ([0], {"a": 3.9}, {"a": 0}),
        ([0], {"a": 4.1}, {}),
        ([0, 3], {"a": 1.4}, {}),  # Either box could be meant.
        ([0], {"a": -1, "b": 1.5}, {}),  # Or either vehicle.
        ([0], {"a": 3, "b": 0.5}, {"b": 0}),
        ([0, 3], {"a": 1.4, "b": -1}, {"a": 1, "b": 0}),  # Both are nearest to the first box.
        ([0, 1], {"a": 0, "b": 1}, {}),  # Swapped, they fit nearly as well.
    ],
)
def test_only_clear_pairs_are_made(boxes, vehicles, expected):
    owners = BoxOwners()
    owners.share_out(claims(boxes, **vehicles))
    assert owners.boxes == expected


@pytest.mark.parametrize(
    ("boxes", "vehicles", "expected"),
    [
        ([0], {"a": 6}, {"a": 0}),
        ([0, 12], {"a": 6}, {}),
        ([0], {"a": 6, "b": -6}, {}),
        ([0], {"a": 6, "b": 1}, {"b": 0}),
        ([0], {"a": 6, "b": 1, "c": -1}, {}),
    ],
)
def test_a_far_box_is_taken_if_it_is_the_only_one_and_nobody_else_wants_it(boxes, vehicles, expected):
    owners = BoxOwners()
    owners.share_out(claims(boxes, reach=8, **vehicles))
    assert owners.boxes == expected


def test_a_late_position_takes_only_a_free_box():
    owners = BoxOwners()
    for vehicle in {"a": 2}, {"b": 0}, {"c": 20}:
        owners.share_out(claims([0, 20], **vehicle))
    assert owners.boxes == {"a": 0, "c": 1}


def test_a_late_position_still_has_its_rivals():
    owners = BoxOwners()
    owners.share_out(claims([0], a=1, b=-1))
    owners.share_out(claims([0], a=0.9))
    assert owners.boxes == {}
