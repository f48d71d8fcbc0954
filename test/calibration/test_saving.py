"""`som calibrate`'s output, when the disk is full or the process is killed."""

import json
from functools import partial

import pytest
from disk_faults import files_of_at_most, kill_while_writing
from helpers import RSU_SITE

from som_ros.calibration import procedure
from som_ros.calibration.findings import Calibration
from som_ros.cli.main import main
from som_ros.core.files import staged
from som_ros.core.site import load_site
from som_ros.recording.bag import write_bag


@pytest.fixture
def command(tmp_path, monkeypatch):
    """With the fit left out."""
    with write_bag(tmp_path / "bag", RSU_SITE):
        pass
    monkeypatch.setattr(procedure, "calibrate", lambda bag, pole: Calibration(bag.site, notes=["A finding."]))
    return ["calibrate", str(tmp_path / "bag"), "--json", "-o", str(tmp_path / "out" / "site.yaml")]


def test_a_full_disk_leaves_no_file_and_the_estimates_are_still_shown(command, tmp_path, capsys):
    with files_of_at_most(100):
        assert main(command) == 1
    printed, error = capsys.readouterr()
    assert (json.loads(printed)["site"], json.loads(printed)["notes"]) == (None, ["A finding."])
    assert f"{command[-1]}: File too large" in error and not list((tmp_path / "out").iterdir())


def test_kills_leave_no_half_file_and_the_next_run_tidies_up(command, tmp_path):
    for size in 0, 100, 200:
        kill_while_writing(size, partial(main, command))
        assert [each.name[:8] for each in (tmp_path / "out").iterdir()] == [".partial"]
    assert main(command) == 0
    (written,) = (tmp_path / "out").iterdir()
    assert load_site(written).rsu == RSU_SITE.rsu


def test_a_living_writers_work_is_not_tidied_away(tmp_path):
    with staged(tmp_path / "site.yaml") as first:
        first.write_text("first")
        with pytest.raises(InterruptedError), staged(tmp_path / "site.yaml"):
            raise InterruptedError
    assert (tmp_path / "site.yaml").read_text() == "first"
