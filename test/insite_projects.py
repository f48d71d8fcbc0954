"""What the tests of `som convert insite` share."""

import insite_files as scene
import numpy as np
import pytest

from som_ros.core.messages import PathTruth

SHIFT = np.array([0.25, 0, 0])
ANGLES = "toa", "doa", "dod"
PATHS = "study/model.paths.t001_01.r002.p2m"


def truths(bag):
    return list(bag.read("truth/paths", PathTruth))


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def assert_true_paths(bag, shift=SHIFT):
    for truth in truths(bag):
        expected = scene.courses(truth.tx_position - shift, truth.rx_position - shift)
        assert truth.tx_position - shift == pytest.approx(scene.TRANSMITTER, abs=1e-3)
        assert 20 * np.log10(abs(truth.gains)) == pytest.approx(list(map(scene.gain_db, expected)), abs=0.01)
        assert truth.delays == pytest.approx(list(map(scene.delay_of, expected)), abs=1e-11)
        assert truth.line_of_sight == (len(expected[0]) == 2)
