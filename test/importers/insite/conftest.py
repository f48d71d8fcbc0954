import shutil

import insite_files as scene
import pytest

from som_ros.recording.bag import Bag


@pytest.fixture
def project(tmp_path):
    return lambda *arguments, **options: scene.write_project(tmp_path / "project", *arguments, **options)


@pytest.fixture
def convert(som, tmp_path):
    """Gives the bag and the summary."""

    def run(source, *options, links=5):
        shutil.rmtree(tmp_path / "bag", ignore_errors=True)
        status, output, errors = som(
            "convert", "insite", source, "-o", tmp_path / "bag", "--links", links, *options
        )
        assert status == 0, errors
        return Bag(tmp_path / "bag"), output

    return run


@pytest.fixture
def refusal(som, tmp_path):
    def run(source, *options):
        status, _, errors = som("convert", "insite", source, "-o", tmp_path / "refused", *options)
        assert status == 1
        assert len(errors.strip().splitlines()) == 1
        assert not (tmp_path / "refused").exists()
        return errors

    return run
