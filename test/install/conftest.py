"""A repository of the working tree, and new environments that borrow this one's packages."""

import os
import runpy
import subprocess
import sys
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest

from som_ros.core.kernel_files import writable_folder

ROOT = Path(__file__).resolve().parents[2]
SEARCH_PATHS = "PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "AMENT_PREFIX_PATH", "CMAKE_PREFIX_PATH"


class Environment:
    """A virtual environment that sees some distributions and no som_ros, with a folder to work in."""

    def __init__(self, folder, distributions, *, ros):
        self.folder, self.prefix = folder, folder / ".venv"
        # What the system's package manager installed has no list of files, and cannot be lent singly.
        lent = [each for each in distributions if each.read_text("RECORD")]
        venv.create(self.prefix, system_site_packages=len(lent) < len(distributions), symlinks=True)
        self.packages = next(self.prefix.glob("lib/*/site-packages"))
        for each in lent:
            for name in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
                if not (self.packages / name).exists():
                    (self.packages / name).symlink_to(each.locate_file(name))
        self.variables = without_som_ros(os.environ)
        self.variables["PATH"] = f"{self.prefix}/bin:{self.variables['PATH']}"
        # Kernels do not depend on where their source lies, so the checkout's spare each route minutes.
        (folder / "kernels").mkdir()
        (folder / "kernels/som_ros").symlink_to(writable_folder())
        self.variables["NUMBA_CACHE_DIR"] = str(folder / "kernels")
        if not ros:
            self.variables["PYTHONPATH"] = ""

    def run(self, script, *arguments, status=0):
        command = ["bash", "-ec", script, "bash", *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, env=self.variables, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout


def without_som_ros(variables):
    prefixes = variables.get("AMENT_PREFIX_PATH", "").split(":")
    ours = [prefix for prefix in prefixes if Path(prefix, "share", "som_ros").is_dir()]
    kept = {
        name: ":".join(
            entry
            for entry in variables.get(name, "").split(":")
            if entry and Path(entry) != ROOT and not any(map(Path(entry).is_relative_to, ours))
        )
        for name in SEARCH_PATHS
    }
    return {**variables, **kept, "COLCON_PREFIX_PATH": "", "PYTHONDONTWRITEBYTECODE": ""}


@pytest.fixture(scope="session")
def lock():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "scripts" / "lock.py")))


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """What a commit of the working tree would hold."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", "--git-dir", folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    subprocess.run([*git, "init", "-q", "--bare"], check=True)
    for command in ["add", "."], ["commit", "-q", "--no-gpg-sign", "--no-verify", "-m", "Snapshot"]:
        subprocess.run(
            [*git, "-c", "core.compression=0", "--work-tree", ROOT, *command], cwd=ROOT, check=True
        )
    return folder


@pytest.fixture(scope="session")
def new_environment(tmp_path_factory, lock):
    def create(*, base=True, ros=False):
        wanted = ["pip", *lock.declared()["base"]] if base else ["numpy"]
        if ros and Path(sys.prefix, "share", "rclpy").is_dir():  # Any other ROS comes through PYTHONPATH.
            wanted += lock.listed("ros.txt")
        return Environment(tmp_path_factory.mktemp("user"), lock.closure(wanted).values(), ros=ros)

    return create


@pytest.fixture(scope="session")
def wheel(tmp_path_factory, repository):
    """Built from a source archive, so that both are known to be whole."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(["git", "clone", "-q", repository, folder / "clone"], check=True)
    archive = "import setuptools.build_meta as backend; backend.build_sdist('..')"
    subprocess.run([sys.executable, "-c", archive], cwd=folder / "clone", check=True)
    pip = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps"]
    subprocess.run([*pip, *folder.glob("*.tar.gz")], cwd=folder, check=True)
    return next(folder.glob("*.whl"))
