import io
import sys

import numpy as np

from som_ros.cli.main import main


def test_a_name_that_the_locale_cannot_print_is_escaped(tmp_path, monkeypatch):
    np.array([9, 0, 0, 0], "<f4").tofile(tmp_path / "1.bin")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "ascii", write_through=True))
    assert main(["convert", "clouds", str(tmp_path), "--receiver", "9,0,0", "-o", str(tmp_path / "Zoë")]) == 0
    assert rb"Zo\xeb" in printed.getvalue()
