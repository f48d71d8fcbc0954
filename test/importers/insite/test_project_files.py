"""Projects as they are really saved, and damaged ones."""

import shutil
from contextlib import suppress

import insite_files as scene
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from insite_projects import ANGLES, PATHS, assert_true_paths, edit, truths
from scipy.constants import speed_of_light

from som_ros.core.errors import SomError
from som_ros.recording.bag import Bag

pytest.importorskip("open3d")

from som_ros.importers.insite.convert import convert_insite
from som_ros.importers.insite.geometry import Geometry
from som_ros.importers.insite.outputs import read_places
from som_ros.importers.insite.sets import lay_out
from som_ros.importers.insite.study import Study
from som_ros.importers.summary import Summary


def test_a_project_saved_on_windows_reads_the_same(project, convert):
    folder = project((*ANGLES, "pl"))
    edit(folder / "model.setup", "./town.city", r"C:\Users\José\My Projects\TOWN.city")
    edit(folder / "model.setup", "feature 1", "feature 1\ndescription 5° slope")
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        path.write_bytes(path.read_text().replace("\n", " \r\n").encode("cp1252"))
    assert_true_paths(convert(folder)[0])


@pytest.mark.parametrize(
    ("name", "findings"),
    [
        ("los_angeles_3.5ghz", ["2271 links", "0.0 dBm", "587 of 600 links", "1297 of 1297 reflections"]),
        ("brooklyn_3.5ghz", ["2624 links", "0.0 dBm", "592 of 600 links", "1710 of 1710 reflections"]),
        ("rosslyn_route", ["3145 links", "33.5 dBm", "200 of 200 links", "315 m"]),
    ],
)
def test_real_projects_agree_with_their_own_results(real_data, convert, name, findings):
    folder = real_data / "insite" / name
    bag, summary = convert(folder)
    assert [finding for finding in findings if finding not in summary] == []
    direct = [truth for truth in truths(bag) if truth.line_of_sight]
    assert direct
    for truth in direct:
        distance = np.linalg.norm(truth.tx_position - truth.rx_position)
        friis = speed_of_light / (4 * np.pi * distance * bag.site.v2x.carrier)
        assert abs(truth.gains[truth.delays.argmin()]) == pytest.approx(friis, rel=0.003)
    study = Study(folder, Summary())
    stated = read_places(study.results[0])
    laid_out = lay_out(study.results[0].receivers, list(stated), study, Geometry(study, Summary()))
    assert np.abs(laid_out - list(stated.values())).max() < 0.005


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("model.setup", "./town.city", "./gone.city", "needs gone.city"),
        ("model.setup", "28000000000.000", "28", "no radio frequency"),
        ("model.setup", "antenna 0", "antenna 4", "has no antenna 0"),
        ("model.setup", "latitude 50", "latitude 50,5", "'50,5' as its latitude"),
        ("model.setup", "\nactive\nfilename", "\ninactive\nfilename", "would see nothing"),
        ("model.txrx", "project_id 2", "project_id 7", "none of the sets"),
        ("town.city", "cartesian", "utm", "is not cartesian"),
        ("town.city", "nVertices 4", "nVertices 1001", "limit of 1000"),
        ("town.city", "nVertices 4", "nVertices -4", "declares '-4' vertices"),
        ("town.city", "nVertices 4", "nVertices 5", "expected a vertex's x, y and z"),
        ("town.city", "nVertices 4", "nVertices 3", "more than the 3 vertices"),
        ("town.city", "end_<city>", "", "cut short"),
        ("town.city", "longitude 10.0", "longitude 10.002", "features do not fit its results"),
        (PATHS, "points>\n49", "points>\n50", "declares 50 receivers and lists 49"),
        (PATHS, "points>\n49", "points>\n9000000000", "cannot hold"),
        (PATHS, "\n2 2\n", "\n2 1\n", "more paths than it declares"),
        (PATHS, "\n2 2\n", "\n1 2\n", "repeated"),
    ],
)
def test_a_fault_is_named(project, refusal, file, old, new, cause):
    folder = project()
    edit(folder / file, old, new)
    assert cause in refusal(folder)


def test_results_that_do_not_belong_together_are_refused(project, refusal):
    folder = project(ANGLES)
    edit(folder / "model.txrx", "0.25 0 6", "-9 0 6")
    assert "were they moved after the run?" in refusal(folder)
    arrivals = folder / PATHS.replace("paths", "doa")
    arrivals.write_text(arrivals.read_text()[:-10])
    assert "different paths to receiver 49" in refusal(folder)


def test_what_is_missing_or_too_large_is_named(project, refusal, tmp_path):
    folder = project()
    assert f"holds no .setup file; try {folder}" in refusal(tmp_path)
    for name, size in ("town.city", 2**26), (PATHS, 2**30):
        with (folder / name).open("ab") as file:
            file.truncate(size + 1)
        assert f"limit of {size}" in refusal(folder)
    with (folder / PATHS).open("ab") as file:
        file.truncate(2**30)
    # The file is not read to its end before the last receiver is found too long.
    assert int(refusal(folder).split()[1]) < 2**25
    (folder / PATHS).unlink()
    assert "request propagation paths" in refusal(folder)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    return [scene.write_project(root / kinds[0], kinds) for kinds in (("paths",), (*ANGLES, "pl"))]


@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_a_damaged_file_gives_a_bag_or_one_line(originals, tmp_path, data):
    shutil.rmtree(tmp_path)
    folder = shutil.copytree(originals[data.draw(st.integers(0, 1))], tmp_path / "project")
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    path = files[data.draw(st.integers(0, len(files) - 1))]
    lines = [line.split() for line in path.read_text().splitlines()]
    words = lines[data.draw(st.integers(0, len(lines) - 1))]
    words[data.draw(st.integers(0, len(words) - 1))] = data.draw(
        st.sampled_from(["", "0", "-1", "nan", "1e12", "x", "end_<face>", "\0"])
    )
    path.write_text("\n".join(map(" ".join, lines)))
    with suppress(SomError):
        convert_insite(folder, tmp_path / "bag", 1)
        assert np.isfinite(truths(Bag(tmp_path / "bag"))[0].gains).all()
