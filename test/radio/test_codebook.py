import numpy as np
import pytest
from helpers import RSU_SITE

from som_ros.core.errors import SomError
from som_ros.radio.codebook import Codebook

CLEAN = "id,angle_deg\n70,-20\n12,0\n5,20.5\n"


def read(tmp_path, data, **array):
    (tmp_path / "beams.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return Codebook.of(
        RSU_SITE.rsu.beam_array.model_copy(update={"codebook": str(tmp_path / "beams.csv"), **array})
    )


def test_a_sure_angle_needs_one_probe_and_a_doubtful_one_more():
    codebook = Codebook.of(RSU_SITE.rsu.beam_array)
    sure, doubtful = codebook.rank(np.arcsin(8 / 32), 0.001), codebook.rank(np.arcsin(8 / 32), 0.05)
    assert (sure.beams[0], sure.probes) == (40, 1)
    assert (
        doubtful.probabilities[: doubtful.probes].sum()
        >= 0.99
        > doubtful.probabilities[: doubtful.probes - 1].sum()
    )


def test_an_angle_between_two_beams_splits_the_chance():
    ranking = Codebook.of(RSU_SITE.rsu.beam_array).rank(np.arcsin(0.5 / 32), 0.003)
    assert sorted(ranking.beams[:2]) == [32, 33]
    assert ranking.probabilities[:2] == pytest.approx([0.5, 0.5], abs=0.04)


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        '# from the data sheet\n\n"Angle_deg", "ID", note\n-20, 70, edge\n,,\n0, 12,\n20.5, 5.0, x\n',
        "id,angle_rad\n70,-0.349\n12,0\n5,0.358\n",
    ],
)
def test_a_users_codebook_answers_with_the_radios_ids(tmp_path, data):
    codebook = read(tmp_path, data)
    assert [codebook.rank(np.radians(angle), 0.002).beams[0] for angle in (-20, 0, 20)] == [70, 12, 5]


def test_a_codebook_of_phases(tmp_path):
    codebook = read(tmp_path, "id,phase_0,phase_1\n1,0,1.57\n2,0,-1.57\n", antennas=2)
    assert codebook.gains(np.radians([30]))[0] == pytest.approx([1, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN.replace("angle_deg", "angle"), "expected the columns"),
        (CLEAN.replace("angle_deg", "angle_rad"), "within 90 degrees"),
        (CLEAN.replace("20.5", "20,5"), "line 4"),
        (CLEAN.replace("20.5", "nan"), "within 90 degrees"),
        (CLEAN.replace("12", "70"), "each used once"),
        ("id,phase_0,phase_1\n1,0,1\n2,0,-1\n", "32 antennas"),
        ("", "needs a header"),
    ],
)
def test_a_doubtful_codebook_is_refused(tmp_path, data, cause):
    with pytest.raises(SomError, match=cause):
        read(tmp_path, data)
