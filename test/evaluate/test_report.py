"""The report's page: its figures, their baselines, and the worst cases."""

import re
import warnings
from dataclasses import replace
from html import unescape
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import copy_bag, first_frames, ns
from matplotlib.figure import Figure
from pole_sites import Sharing
from sweep_site import passes, write_native
from traced_site import BLOCKED, PANEL, antenna, site_of, write_two_poles

from som_ros.beam.scheme import Estimate
from som_ros.core import topics
from som_ros.core.geometry import unit
from som_ros.core.messages import Event, Status
from som_ros.core.sensors import CameraInfo, ColourImage
from som_ros.core.site import Source, save_site
from som_ros.evaluate.beam_scores import summarise_beams
from som_ros.evaluate.channel_scores import Statistics, summarise_channels
from som_ros.evaluate.evaluation import Evaluation, Trial, evaluate
from som_ros.evaluate.page.glossary import MEANINGS
from som_ros.evaluate.page.headlines import Headline
from som_ros.evaluate.page.markup import image
from som_ros.evaluate.page.scenes import _frame, pictures_of
from som_ros.evaluate.pole_truth import PoleTruth
from som_ros.evaluate.radio_baselines import line_of_sight
from som_ros.evaluate.report import html_report
from som_ros.evaluate.report_baselines import channel_baselines
from som_ros.evaluate.sweep_scores import summarise_swept
from som_ros.evaluate.traced_scores import summarise_traced
from som_ros.recording.bag import Bag
from som_ros.recording.sweeps import read_sweeps
from som_ros.recording.true_site import true_pole

HORIZON_NS = 100_000_000


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write_two_poles(tmp_path_factory.mktemp("traced") / "bag")


@pytest.fixture(autouse=True)
def _no_paper_figures(monkeypatch):
    """They are slow to draw, and the test in a browser sees them."""
    for name in "beam_figures", "channel_figures", "pictures":
        monkeypatch.setattr(f"som_ros.evaluate.report.{name}", lambda *_: ())


def words(page):
    return " ".join(unescape(re.sub("<style>.*</style>|<[^>]*>", " ", page, flags=re.S)).split())


def opening(page):
    return words(page[: page.index('<section id="cases">')])


def test_the_baselines_are_the_schemes_of_those_names_and_stay_out_of_the_scores(bag):
    alone = evaluate([bag], Trial(["line-of-sight"], probes=2))
    named = evaluate([bag], Trial(["hold", "stale-sweep"], probes=2)).scores()["beam"]
    assert summarise_beams(alone.baseline("beam")).items() <= named["hold"].items()
    assert summarise_traced(alone.baseline("traced")).items() <= named["stale-sweep"].items()
    assert list(alone.scores()["beam"]) == ["line-of-sight"]
    assert named["hold"].keys() - {"top_k_energy"} <= MEANINGS.keys()
    assert summarise_channels([]).keys() <= MEANINGS.keys()


def test_it_opens_with_figures_units_baselines_and_conditions_and_shows_the_blockage(bag):
    evaluation = evaluate([bag], Trial(["line-of-sight", "stale-sweep"], probes=1))
    ours, stale = evaluation.scores()["beam"].values()
    page = html_report(evaluation)
    assert (
        f"origin unknown {ours['blocked_loss_db']:.2f} dB under the best beam, on average, while blocked "
        f"Worse than the baseline's {stale['blocked_loss_db']:.2f} dB"
    ) in opening(page)
    assert "1 beam(s) probed" in opening(page)
    assert "<table" not in re.sub("<details>.*?</details>", "", page)
    (cut,), (unwarned,) = (evaluation.worst_cases[part, "line-of-sight"] for part in ("traced", "blockage"))
    assert (cut.ends, cut.similar) == (("rsu", "car"), len(BLOCKED))
    assert cut.stamp_ns in [ns(frame / 10) for frame in BLOCKED]
    assert unwarned.stamp_ns == ns((BLOCKED[0] - 1) / 10)
    assert "A blockage was not announced in time rsu to car, 1.40 s into bag" in words(page)


@pytest.mark.parametrize(
    ("unit", "more", "value", "verdict"),
    [("dB", False, 0.2, "better than"), ("%", True, 0.2, "worse than"), ("dB", False, 0.501, "level with")],
)
def test_a_verdict_knows_which_way_is_better(unit, more, value, verdict):
    assert Headline("", unit, "", "", more).verdict(value, 0.5) == verdict


def test_a_moment_has_its_own_frame_and_the_schemes_reason_as_text(street, tmp_path):
    site = street.site.model_copy(update={"source": Source(kind="measured")})
    short = copy_bag([street], tmp_path / "short", first_frames(10), site)
    truth, reason = PoleTruth(short), "<img src=x> & $\\frac$"
    perfect = list(line_of_sight(truth, HORIZON_NS))

    def scored(beams, bag=short):
        evaluation, ordered = Evaluation([bag]), sorted(beams, key=lambda beam: beam.stamp_ns)
        evaluation.add_beams("mine", bag, [Event(topics.BEAM, b.stamp_ns, b) for b in ordered], HORIZON_NS)
        return evaluation

    slot = scored(perfect).beam["mine"][0][2]
    at = next(b for b in perfect if (b.vehicle_id, b.target_ns) == (slot["vehicle"], slot["target_ns"]))
    failed = replace(at, status=Status.INVALID, reason=reason)
    evaluation = scored(beams := [failed if beam is at else beam for beam in perfect])
    case = evaluation.worst_cases["beam", "mine"][0]
    assert (case.cause, case.ends[1], case.stamp_ns) == ("No valid beam", at.vehicle_id, at.target_ns)
    images = short.read(short.stream_of(topics.IMAGE), ColourImage)
    shown = pictures_of([case])[case][0].figure.axes[0].images[0].get_array()
    np.testing.assert_array_equal(shown, next(i for i in images if i.stamp_ns == at.target_ns).pixels)

    evaluation.absorb(scored(beams, copy_bag([street], tmp_path / "other", first_frames(10))))
    assert evaluation.worst_cases["beam", "mine"][0].similar == 2
    page = html_report(evaluation)
    assert "measured and simulated" in opening(page)
    assert f"INVALID: {reason}" in words(page)
    assert "<img src=x>" not in page


def test_it_names_another_site_file_and_every_parameter(bag, tmp_path):
    save_site(bag.site, tmp_path / "other.yaml")
    parameters = {"camera_frontend": {"detector_time": 0.6}, "beam_predictor": {"horizon": 0.2}}
    evaluation = evaluate([Bag(bag.path, tmp_path / "other.yaml")], Trial(["hold"], parameters=parameters))
    assert (
        "Scored with the site file other.yaml; a horizon of 0.2 s; camera_frontend's detector_time = 0.6."
    ) in opening(html_report(evaluation))


def test_recordings_in_folders_of_one_name_are_told_apart(bag, tmp_path):
    bags = [copy_bag([bag], tmp_path / day / "run") for day in ("monday", "tuesday")]
    page = html_report(evaluate(bags, Trial(["line-of-sight"])))
    assert re.findall(r"(\S*run): ", opening(page)) == ["monday/run", "tuesday/run"]
    assert "s into monday/run" in words(page)


def test_a_name_in_any_script_is_drawn_without_a_warning():
    (figure := Figure((1, 1))).suptitle("車1")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        image(figure, "")


def test_a_bag_too_short_to_score_says_so(street, tmp_path):
    evaluation = Evaluation([short := copy_bag([street], tmp_path / "short", first_frames(2))])
    evaluation.add_beams("mine", short, [], HORIZON_NS)
    assert "No slots could be scored" in opening(html_report(evaluation))


def test_an_avoidable_outage_says_what_each_pole_named(bag, tmp_path, monkeypatch):
    def straight(self, name, stamp_ns, target_ns):
        place = antenna((target_ns - ns(0)) / 1e9)
        angle, elevation = np.arcsin(unit(self.rsu.beam_array.pose.to_local(place))[1:])
        return Estimate(angle, 0.01, place, elevation=elevation, elevation_std=0.01)

    monkeypatch.setattr(Sharing, "predict", straight)
    save_site(site_of(array=PANEL | {"transmit_power": 10}), tmp_path / "weak.yaml")
    weak = Bag(bag.path, tmp_path / "weak.yaml")
    evaluation = evaluate([weak], Trial(["pole_sites:Sharing"]))
    (case,) = evaluation.worst_cases["handed", "pole_sites:Sharing"]
    assert (case.similar, case.said) == (len(BLOCKED), "rsu named rsu (OK); rsu2 named rsu (OK)")
    assert "0.50 s of outage, summed over vehicles Worse than the baseline's" in opening(
        html_report(evaluation)
    )


def test_sweeps_are_held_to_the_best_fixed_beam(som, tmp_path):
    write_native(tmp_path / "files", passes(2, 12))
    assert som("convert", "deepsense", tmp_path / "files", "-o", tmp_path / "swept")[0] == 0
    evaluation = evaluate([swept := Bag(tmp_path / "swept")], Trial())
    losses = np.array([sweep.powers_db.max() - sweep.powers_db for sweep in read_sweeps(swept)])
    fixed = summarise_swept(evaluation.baseline("swept"))["power_loss_db"]
    assert fixed == pytest.approx(losses.mean(axis=0).min())
    assert (
        evaluation.worst_cases["swept", "default"][0].cost == evaluation.swept["default"][0]["loss_db"].max()
    )
    page = html_report(evaluation)
    assert f"the baseline's {fixed:.2f} dB" in opening(page)
    assert "The power of every beam in this sweep" in words(page)


def test_the_channels_baseline_is_exact_in_free_space():
    def link(metres, loss, in_sight):
        truth = Statistics(in_sight, np.array([loss / metres**2]), np.zeros(1), np.zeros(1), metres / 3e8)
        return SimpleNamespace(truth=truth, ours=truth, counts=np.zeros(1), true_counts=np.ones(1))

    found = channel_baselines(
        [*(link(m, 1, True) for m in (5, 20, 90)), link(9, 0.1, False), link(30, 1e-3, False)]
    )
    expected = {"gain_error_los_db": 0, "gain_error_nlos_db": 10, "los_state_accuracy": 0.6}
    assert found == pytest.approx(expected | {"scatterer_accuracy": 1}, abs=1e-9)


def test_a_channels_worst_moment_is_its_largest_error(crossroad, tmp_path):
    evaluation = evaluate([copy_bag([crossroad], tmp_path / "short", first_frames(1))], Trial(["tr37885"]))
    (snapshots,), cases = evaluation.channel["tr37885"], evaluation.worst_cases["channel", "tr37885"]
    worst = max(snapshots, key=lambda s: abs(s.ours.gain_db - s.truth.gain_db))
    assert (cases[0].snapshot, sum(case.similar for case in cases)) == (worst, len(snapshots))
    assert f"The true gain was {worst.truth.gain_db:.1f} dB" in words(html_report(evaluation))


def test_the_ring_in_a_distorted_frame_is_on_the_antenna(street):
    intrinsics, barrel = np.array([400.0, 400, 320, 180]), np.array([-0.2, 0, 0, 0, 0])
    info = CameraInfo(stamp_ns=0, width=640, height=360, intrinsics=intrinsics, distortion=barrel)
    pixels = np.zeros((360, 640, 3), np.uint8)
    pixels[254:259, 471:476] = 255  # The lens draws (0.4, 0.2) in by 1 - 0.2 r^2, from (480, 260).
    antenna = true_pole(street).camera.pose.apply(10 * np.array([1, -0.4, -0.2]))
    case = SimpleNamespace(bag=street, rsu=street.site.rsu, beam=None)
    (axes,) = _frame(case, ColourImage(stamp_ns=0, pixels=pixels), info, antenna).figure.axes
    spot = np.argwhere(axes.images[0].get_array()[..., 0] > 127).mean(axis=0)[::-1]
    assert axes.lines[0].get_xydata()[0] == pytest.approx(spot, abs=1.2)
