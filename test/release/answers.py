"""What the release itself made of its files."""

import json
import lzma

import numpy as np
from release.reading import FOLDER

ANSWERS = json.loads(lzma.decompress((FOLDER / "answers.json.xz").read_bytes()))


def assert_same(now, then, tolerances):
    """The same things were answered, and each quantity that has a tolerance is within it."""
    assert now.get("answers") == then.get("answers")
    assert tolerances
    for quantity, tolerance in tolerances.items():
        np.testing.assert_allclose(now[quantity], then[quantity], rtol=0, atol=tolerance, err_msg=quantity)
