import numpy as np
import pytest
from helpers import RSU_SITE
from hypothesis import given, settings
from hypothesis import strategies as st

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
        'Beams of pole 7\nid;angle_deg;note\n70;-20;"kerb,\n\n# checked; twice"\n12;0\n5;20.5',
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
        (CLEAN.replace("20.5", "nan"), "line 4: .* must be finite"),
        (CLEAN.replace("12", "70"), "each used once"),
        ("id,phase_0,phase_1\n1,0,1\n2,0,-1\n", "32 antennas"),
        ("", "no header line"),
        ("id,angle_deg\n1,5\n", "at least two beams"),
        ("id,angle_deg\n1,-0.35\n2,0\n3,0.36\n", "radians go under angle_rad"),
        ('id,angle_deg,note\n1,-9,"left\n2,0,x\n3,9,y\n', "line 2 .* quote"),
        ('id,angle_deg,note\n1,-9,"left\n2,0,x\n3,9,"right"\n4,12,\n', "line 2 .* quote"),
        pytest.param("id,angle_deg\n" + "".join(f"{n},9\n" for n in range(5000)), "limit of 4096", id="long"),
    ],
)
def test_a_doubtful_codebook_is_refused(tmp_path, data, cause):
    with pytest.raises(SomError, match=cause):
        read(tmp_path, data)


def phase_table(phases):
    header = ",".join(["id", *(f"phase_{n}" for n in range(phases.shape[1]))])
    return "\n".join(
        [header, *(",".join([str(n), *(f"{x:.4f}" for x in row)]) for n, row in enumerate(phases))]
    )


@settings(max_examples=15, derandomize=True, database=None, deadline=None)
@given(st.sampled_from([4, 8, 16, 32, 64]), st.floats(0.3, 0.9), st.sampled_from([None, 0, -np.pi]))
def test_phases_are_read_in_rad_and_refused_in_any_other_unit(tmp_path_factory, antennas, reach, wrap):
    folder, sines = tmp_path_factory.mktemp("phases"), np.linspace(-reach, reach, 6)
    phases = np.pi * np.outer(sines, np.arange(antennas))
    if wrap is not None:
        phases = (phases - wrap) % (2 * np.pi) + wrap
    assert np.sin(read(folder, phase_table(phases), antennas=antennas).angles) == pytest.approx(
        sines, abs=1e-3
    )
    turns = phases / (2 * np.pi) % 1
    for other in np.degrees(phases), np.floor(turns * 64), np.floor(turns * 8), turns, 2 * turns:
        with pytest.raises(SomError, match="phases must be in rad"):
            read(folder, phase_table(other), antennas=antennas)


def test_a_wrapped_phase_with_a_calibration_added_is_in_rad(tmp_path):
    sines, turns = np.array([-0.7, 0.1, 0.6]), np.arange(8) % 2  # A whole turn changes no beam.
    phases = np.pi * np.outer(sines, np.arange(8)) % (2 * np.pi) + 2 * np.pi * turns
    assert np.sin(read(tmp_path, phase_table(phases), antennas=8).angles) == pytest.approx(sines, abs=1e-3)
