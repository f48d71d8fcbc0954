import subprocess
import sys

import pytest
from helpers import assert_refused

from som_ros.cli.checkup import probes
from som_ros.cli.checkup.finding import ask
from som_ros.core import kernel_files
from som_ros.core.files import RECORDINGS

# In a new process, as other tests call kernels in ways of their own.
REPLAY = """
import sys
from pathlib import Path
from som_ros.core.compiled import Kernel
from som_ros.graph.warm_up import warm_up
from som_ros.recording.bag import Bag
from som_ros.recording.replay import graph_for, replay

def loaded():
    modules = [module for name, module in sys.modules.items() if name.startswith("som_ros.")]
    kernels = {each for module in modules for each in vars(module).values() if isinstance(each, Kernel)}
    return {(each.__name__, str(types)) for each in kernels for types in each.signatures}

warm_up()
before, bag = loaded(), Bag(Path(sys.argv[1]))
assert before and list(replay(bag, graph_for(bag, {})))
assert loaded() == before, loaded() - before
"""


@pytest.mark.parametrize("name", ["crossroad", "street", "junction"])
def test_a_replay_needs_no_kernel_that_the_warm_up_has_not_loaded(name):
    subprocess.run([sys.executable, "-c", REPLAY, RECORDINGS / name], check=True)


def test_the_help_does_without_numba():
    code = (
        "import sys; from som_ros.cli.main import main; main(['--help']); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_compiling_fails_if_the_result_cannot_be_kept(som, monkeypatch):
    assert som("compile")[:2] == (0, "The kernels are compiled.\n")
    monkeypatch.setattr(kernel_files, "unsaved", [])
    monkeypatch.setattr(kernel_files, "writable_folder", lambda: None)
    kernel_files.write("a", b"code")
    assert_refused(som("compile"), "NUMBA_CACHE_DIR")


def test_the_doctor_finds_kernels_missing_and_compiles_none(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert ask(probes.kernels, "som_ros.graph.warm_up")[0] == "outdated"
    assert not list(tmp_path.rglob("*.kernel"))
