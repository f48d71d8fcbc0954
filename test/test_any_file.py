"""A damaged file gives sound values or one line that says why, and never a traceback."""

import json
from contextlib import suppress

import dair_files
import numpy as np
import pytest
from damage import QUICK, damaged, damaged_json, damaged_table
from helpers import RSU_SITE
from hypothesis import given
from hypothesis import strategies as st

from som_ros.core import topics
from som_ros.core.errors import SomError
from som_ros.core.messages import SiteTruth
from som_ros.importers.dair_v2x.convert import convert_dair_v2x
from som_ros.nodes.state_file import FORMAT_VERSION, StateFile
from som_ros.radio.codebook_file import read_codebook
from som_ros.recording.bag import Bag, write_bag
from som_ros.recording.true_site import true_site
from som_ros.sim.junction.interaction import read_tracks

ARRAY = RSU_SITE.rsu.beam_array
PHASES = [f"phase_{antenna}" for antenna in range(ARRAY.antennas)]
STEERED = [[beam, *(np.arange(ARRAY.antennas) * (beam + 0.3) % (2 * np.pi))] for beam in range(3)]
CODEBOOKS = {
    "angles": "id,angle_deg\n0,-20\n1,0\n2,20",
    "phases": "\n".join(",".join(map(str, row)) for row in [["id", *PHASES], *STEERED]),
}
TRACKS = "track_id,timestamp_ms,agent_type,x,y,psi_rad,length,width\n" + "\n".join(
    f"{name},{100 * step},car,{step},{name},0.1,4.5,1.8" for name in (1, 2) for step in range(3)
)
SCENE = b"""<scene version="3.0.0"><bsdf type="twosided" id="mat-itu_brick"><bsdf type="diffuse"/></bsdf>
<shape type="ply"><string name="filename" value="wall.ply"/><ref id="mat-itu_brick"/></shape></scene>"""
MESH = b"""ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\nproperty float y\nproperty float z
element face 1\nproperty list uchar int vertex_indices\nend_header\n0 0 0\n1 0 0\n0 0 1\n3 0 1 2\n"""


def reads_any(path, sound, damage, check):
    """`check` reads the file, and asserts what must hold of whatever is not refused."""
    path.write_bytes(sound)
    check()

    @QUICK
    @given(damage)
    def run(content):
        path.write_bytes(content)
        with suppress(SomError):
            check()

    run()


@pytest.mark.parametrize("kind", CODEBOOKS)
def test_a_codebook(tmp_path, kind):
    def check():
        ids, weights = read_codebook(tmp_path / "beams.csv", ARRAY)
        assert len(set(ids)) == len(weights) and np.linalg.norm(weights, axis=1) == pytest.approx(1, abs=1e-5)

    reads_any(tmp_path / "beams.csv", CODEBOOKS[kind].encode(), damaged_table(CODEBOOKS[kind]), check)


def test_a_table_of_tracks(tmp_path):
    def check():
        for track in read_tracks(tmp_path / "tracks.csv"):
            assert np.isfinite(track.places).all() and (np.diff(track.times) > 0).all()

    reads_any(tmp_path / "tracks.csv", TRACKS.encode(), damaged_table(TRACKS), check)


@pytest.mark.parametrize("name", ["scene.xml", "wall.ply"])
def test_a_scene(tmp_path, name):
    read_scene = pytest.importorskip("som_ros.sim.junction.scene_file").read_scene
    files = {"scene.xml": SCENE, "wall.ply": MESH}
    for each, content in files.items():
        (tmp_path / each).write_bytes(content)

    def check():
        for shape in read_scene(str(tmp_path / "scene.xml")):
            assert np.isfinite(shape.vertices[shape.faces]).all()

    reads_any(tmp_path / name, files[name], damaged(files[name]), check)


def test_a_file_of_saved_estimates(tmp_path):
    state = {"format_version": FORMAT_VERSION, "scheme": "default", "learned": {"digest": {"count": 3}}}
    path, sound = tmp_path / "node.json", json.dumps(state).encode()

    def check():
        memory = StateFile(path, "default", (said := []).append).load()
        assert all(isinstance(each, dict) for each in memory.values()) and path.exists() != bool(said)

    reads_any(path, sound, damaged(sound) | damaged_json(state).map(json.dumps).map(str.encode), check)


@QUICK
@given(damaged_json(RSU_SITE.model_dump(mode="json", exclude_unset=True)))
def test_a_bags_true_site(tmp_path_factory, values):
    truth = SiteTruth(stamp_ns=1, site=json.dumps(values))
    with write_bag(path := tmp_path_factory.mktemp("bag") / "bag", RSU_SITE) as bag:
        bag.write(topics.TRUTH_SITE, 1, truth)
    with suppress(SomError):
        site = true_site(Bag(path))
        assert not site.rsu or np.isfinite(site.rsu.beam_array.position).all()


def test_the_json_files_of_dair_v2x(tmp_path_factory):
    dair_files.write_download(folder := tmp_path_factory.mktemp("dair"))
    one_of_each = {file.parent: file for file in sorted(folder.rglob("*.json"), reverse=True)}

    @QUICK
    @given(st.sampled_from(sorted(one_of_each.values())), st.data())
    def run(file, data):
        sound, bag = file.read_text(), tmp_path_factory.mktemp("converted") / "bag"
        file.write_text(json.dumps(data.draw(damaged_json(json.loads(sound)))))
        try:
            convert_dair_v2x(folder, bag)
            assert Bag(bag).types
        except (SomError, OSError):  # The command gives either as one line.
            assert not bag.exists()
        finally:
            file.write_text(sound)

    run()
