"""One bag's work in several processes gives what it gives in one."""

import json

import pytest
from helpers import assert_refused

from som_ros.core.files import RECORDINGS
from som_ros.recording.bag import Bag


@pytest.mark.parametrize("name", ["junction", "crossroad"])
def test_a_replay_writes_the_same_messages_in_the_same_order(som, tmp_path, name):
    written = []
    for jobs in 1, 2:
        path = tmp_path / str(jobs)
        assert som("replay", RECORDINGS / name, "-j", jobs, "-o", path)[0] == 0
        written.append(list(Bag(path).records(Bag(path).types)))
    assert len(written[0]) > 100
    assert written[0] == written[1]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("junction", ["--probes", 3, "--dying", "camera"]),
        ("crossroad", ["--scheme=default", "--scheme=mirrors"]),
    ],
)
def test_the_scores_are_the_same(som, name, options):
    one, two = (json.loads(som("eval", RECORDINGS / name, "--json", "-j", j, *options)[1]) for j in (1, 2))
    assert all(scores["samples"] for part in one.values() for scores in part.values())
    assert one == two


def test_a_front_ends_error_is_one_line_and_leaves_no_bag(som, tmp_path):
    site = (RECORDINGS / "street/site.yaml").read_text().replace("bundled", "gone.onnx")
    (tmp_path / "site.yaml").write_text(site)
    options = "--site", tmp_path / "site.yaml", "-j", 2, "-o", tmp_path / "out"
    assert_refused(som("replay", RECORDINGS / "street", *options), "gone.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["site.yaml"]
