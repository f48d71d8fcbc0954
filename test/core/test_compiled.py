"""The cache of kernels, in copies of the package that have two small kernels and nothing else."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from som_ros.core import compiled, kernel_files
from som_ros.core.kernel_calls import bare_kernel

MODULES = {
    "shared": "from som_ros.core.compiled import kernel\nSCALES = (1, 2)\n"
    "@kernel\ndef doubled(x):\n    return 2 * x\n",
    "main": "import shared\nfrom shared import SCALES, kernel\n"
    "@kernel\ndef answer(x):\n    return SCALES[1] * shared.doubled(x)\nprint(answer(3))\n",
}
# Permissions do not stop root, so this refuses whatever would create a file in the installation.
READ_ONLY = """
import os, sys
def refuse(event, arguments):
    creates = event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_RDWR | os.O_WRONLY))
    if creates and str(arguments[0]).startswith(os.getcwd()):
        raise PermissionError(arguments[0])
sys.addaudithook(refuse)
"""
NO_HOME = "import os, pwd; del os.environ['HOME']; pwd.getpwuid = lambda uid: {}[uid]\n"


def start(folder, before=""):
    variables = {"HOME": str(folder.parent / "home"), "LD_LIBRARY_PATH": os.getenv("LD_LIBRARY_PATH", "")}
    command = sys.executable, "-B", "-c", before + "import main"
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, cwd=folder, env=variables, text=True, **pipes)


def finish(process):
    """Its answer, and how many lines said that it was compiling."""
    out, errors = process.communicate()
    assert process.returncode == 0, errors
    return int(out), errors.count(kernel_files.COMPILING)


def run(folder, before=""):
    return finish(start(folder, before))


def install(folder):
    (folder / "som_ros/core").mkdir(parents=True)
    (folder / "som_ros/__init__.py").touch()
    for name in "__init__", "compiled", "kernel_cache", "kernel_files":
        shutil.copy(Path(compiled.__file__).with_name(f"{name}.py"), folder / "som_ros/core")
    for name, text in MODULES.items():
        (folder / f"{name}.py").write_text(text)
    return folder


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Compiled by several processes at once."""
    folder = install(tmp_path_factory.mktemp("kernels") / "install")
    answers, lines = zip(*map(finish, [start(folder) for _ in range(3)]), strict=True)
    assert (set(answers), max(lines)) == ({12}, 1)
    return folder


@pytest.fixture
def copied(original, tmp_path):
    """Elsewhere and with new dates, as colcon and container images leave it."""
    return shutil.copytree(original, tmp_path / "install", copy_function=shutil.copy)


def test_a_read_only_copy_loads_what_was_compiled_at_set_up(copied, tmp_path):
    assert run(copied, READ_ONLY + NO_HOME) == (12, 0)


def test_a_read_only_installation_that_was_not_compiled_uses_the_users_cache(tmp_path):
    folder = install(tmp_path / "install")
    assert [run(folder, READ_ONLY + "os.umask(0)\n") for _ in range(2)] == [(12, 1), (12, 0)]
    cache = tmp_path / "home/.cache/som_ros/kernels"
    assert len(list(cache.iterdir())) == 2
    assert not any(path.stat().st_mode & 0o022 for path in (cache, *cache.iterdir()))
    assert not list(folder.rglob("*.kernel"))


def test_with_nowhere_to_write_it_compiles_in_memory(tmp_path):
    assert run(install(tmp_path / "install"), READ_ONLY + NO_HOME) == (12, 1)
    assert not list(tmp_path.rglob("*.kernel"))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("2 * x", "3 * x", (18, 1)),
        ("(1, 2)", "(1, 5)", (30, 1)),
        ("@kernel", "import som_ros.core.compiled as c\nclass Bare(c.Kernel): ...\n@Bare", (12, 1)),
        ("@", "# A remark.\n@", (12, 0)),
    ],
)
def test_a_kernel_is_compiled_again_when_what_it_imports_changes(copied, old, new, expected):
    (copied / "shared.py").write_text(MODULES["shared"].replace(old, new))
    assert run(copied) == expected
    assert run(copied) == (expected[0], 0)  # With what it took from a kernel that was only loaded.


def test_a_loaded_kernel_runs_without_the_compilers_libraries(copied):
    (copied / "main.py").write_text(
        "import sys\nfrom shared import kernel\n"
        "@kernel\ndef answer(word):\n    return len([word]) + (hash(word) != 0)\n"
        "print(answer('a') + 10 * ('numba.np.linalg' in sys.modules))\n"
    )
    assert [run(copied), run(copied)] == [(12, 1), (2, 0)]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kernel_files, "writable_folder", kernel_files.writable_folder.__wrapped__)
    return tmp_path / "som_ros"


@pytest.mark.parametrize(
    "spoil", [lambda file: os.truncate(file, 10), lambda file: file.chmod(0o666)], ids=["cut", "open to all"]
)
def test_a_file_that_cannot_be_trusted_is_replaced(folder, spoil):
    kernel_files.write("a", b"code" * 100)
    spoil(folder / "a.kernel")
    assert kernel_files.read("a") is None
    kernel_files.write("a", b"new")
    assert kernel_files.read("a") == b"new"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_file_is_not_loaded(folder):
    kernel_files.write("a", b"code")
    os.chown(folder / "a.kernel", 54321, 54321)
    assert kernel_files.read("a") is None


def test_kernels_that_have_long_been_unused_are_deleted(folder, monkeypatch):
    monkeypatch.setattr(kernel_files, "MAX_BYTES", 2500)
    for second, name in enumerate("abcdef"):
        kernel_files.write(name, os.urandom(1000))
        os.utime(folder / f"{name}.kernel", (second, second))
        assert kernel_files.read("a")
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "e", "f"]


def test_a_kernel_may_allocate_although_a_bare_one_calls_it_first(folder):
    @compiled.kernel
    def total(count):
        return np.ones(count).sum()

    @bare_kernel
    def twice(count):
        return 2 * total(count)

    assert twice(3) == 6
