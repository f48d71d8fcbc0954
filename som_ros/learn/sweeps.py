"""Training scheme `sweeps` on whole bags."""

from __future__ import annotations

from som_ros.core.errors import SomError
from som_ros.graph.graphs import replay_graph
from som_ros.learn.job import Job
from som_ros.learn.site_fit import Example, examples_of, learn_site
from som_ros.radio.codebook import Codebook
from som_ros.recording.impairments import Impairment
from som_ros.recording.placement import placed_site
from som_ros.recording.replay import front_end_events
from som_ros.recording.sweeps import read_sweeps


def train_sweeps(job: Job) -> None:
    job.one_site("sweeps")
    if job.validation or job.epochs:
        raise SomError("scheme sweeps takes no --validate or --epochs; `som eval --folds` scores it")
    Codebook.of(job.bags[0].site.need_rsu().beam_array).need_line("scheme sweeps")
    examples: list[Example] = []
    for index, bag in enumerate(bag.at_pole("") for bag in job.bags):  # The model is bound to the first pole.
        events = front_end_events(bag, replay_graph(bag.site, {}, bag.types), Impairment(), job.cache)
        for example in examples_of(bag, read_sweeps(bag), events):
            sweep = example.sweep._replace(vehicle_id=f"{index}/{example.sweep.vehicle_id}")
            examples.append(example._replace(sweep=sweep))
    learn_site(placed_site(job.bags[0]), examples, job.output, [bag.digest for bag in job.bags])
