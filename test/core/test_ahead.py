"""Generators in other processes."""

import itertools
import os

import psutil
import pytest
from forking import exit_codes_of_a_child

from som_ros.core.ahead import Kept, Producers
from som_ros.core.errors import SomError
from som_ros.core.files import refuse_existing
from som_ros.core.spread import WorkerDied


@pytest.mark.parametrize("in_processes", [False, True])
def test_items_come_in_order_and_an_error_as_it_was_raised(in_processes, tmp_path):
    with Producers(in_processes=in_processes) as producers:
        numbers = producers.start(range, 100_000, lead=0.1)
        failing = producers.start(map, refuse_existing, [tmp_path])
        assert list(numbers) == list(range(100_000))
        with pytest.raises(SomError, match=tmp_path.name):
            list(failing)


def test_a_producer_may_start_processes_as_a_users_scheme_might():
    with Producers(in_processes=True) as producers:
        assert list(producers.start(exit_codes_of_a_child)) == [7]


def test_a_death_is_not_taken_for_the_end():
    with Producers(in_processes=True) as producers, pytest.raises(WorkerDied):
        list(producers.start(os._exit, 0))


def test_leaving_the_context_ends_a_producer_that_would_never_end():
    with Producers(in_processes=True) as producers:
        pid = next(producers.start(itertools.starmap, os.getpid, itertools.repeat(()), lead=0.1))
        assert pid != os.getpid()
    assert not psutil.pid_exists(pid)


def test_kept_items_are_taken_once_and_only_when_needed():
    source = iter(range(5))
    kept = Kept(source)
    assert list(itertools.islice(kept, 2)) == [0, 1]
    assert next(source) == 2
    assert list(kept) == list(kept) == [0, 1, 3, 4]
