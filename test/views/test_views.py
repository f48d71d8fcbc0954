import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from urllib.parse import unquote

import cv2
import numpy as np
import pytest
from helpers import RSU_SITE, assert_refused, channels, copy_bag, first_frames, scan, wall
from mcap.reader import make_reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from som_ros.core import topics
from som_ros.core.files import CONFIG
from som_ros.core.messages import BeamPrediction, PathKind
from som_ros.core.settings import read_yaml
from som_ros.radio.arrays import angle_to
from som_ros.views.markers import VIEWS
from som_ros.views.shapes import beam_edges, path_segments


def test_a_beams_edges_are_at_half_power_either_side_of_its_angle():
    place, array = np.array([4.0, 12, 1.6]), RSU_SITE.rsu.beam_array.pose
    beam = BeamPrediction(
        stamp_ns=0, target_ns=0, vehicle_id="a", position=place, angle=float(angle_to(array, place))
    )
    edges = beam_edges(RSU_SITE.rsu, beam)
    assert edges[..., 2] == pytest.approx(1.6)
    assert (np.sin(angle_to(array, edges)) - np.sin(beam.angle))[:, -1] == pytest.approx(
        [-0.0277, 0.0277], abs=1e-4
    )


def test_a_mirror_path_is_drawn_through_its_point_on_the_wall():
    points = wall((-10, 8), (30, 8))
    ((_, paths),) = channels([scan("a", (0, 0, 2), points), scan("b", (20, 0, 2), points)], "mirrors")
    strongest = np.flatnonzero(paths.kinds == PathKind.STATIC)[0]
    np.testing.assert_allclose(path_segments(paths)[strongest, :, 1], [(10, 8, 2)] * 2, atol=0.1)


def test_an_output_bag_opens_with_nothing_but_its_own_definitions(som, street, crossroad, tmp_path):
    site = street.site.model_copy(update={"v2x": crossroad.site.v2x})
    both = copy_bag([street, crossroad], tmp_path / "both", first_frames(2), site)
    assert (
        som("replay", both.path, "-o", tmp_path / "out", "--markers", "--scheme", "plain_schemes:Noting")[0]
        == 0
    )
    store, last = get_typestore(Stores.EMPTY), {}
    with next((tmp_path / "out").glob("*.mcap")).open("rb") as file:
        for schema, channel, message in make_reader(file).iter_messages():
            assert (schema.encoding, channel.message_encoding) == ("ros2msg", "cdr")
            if channel.topic not in last:
                store.register(get_types_from_msg(schema.data.decode(), schema.name))
            last[channel.topic] = store.deserialize_cdr(message.data, schema.name)
    assert {f"/{view.topic}" for views in VIEWS.values() for view in views} < last.keys()
    assert last["/beam/prediction"].vehicle_id == last["/beam/markers"].markers[0].ns
    assert len(last["/channel/markers"].markers[PathKind.STATIC].points) > 3


def test_the_rviz_layout_shows_topics_that_we_publish_as_their_types():
    ours = {view.topic: view.type_name.split("/")[-1] for views in VIEWS.values() for view in views}
    displays = read_yaml(CONFIG / "som.rviz")["Visualization Manager"]["Displays"]
    shown = {each["Topic"]["Value"]: each["Class"].split("/")[-1] for each in displays if "Topic" in each}
    del ours[topics.SCATTERER_POINTS], ours[topics.TRACK_DETECTIONS]  # The markers have them too.
    assert shown == ours | {topics.ANNOTATED: "Image"}


@pytest.mark.parametrize(("name", "count", "suffix"), [("street", 6, "mp4"), ("crossroad", 2, "avi")])
def test_a_video_has_a_frame_for_each_slot(request, som, tmp_path, name, count, suffix):
    bag = copy_bag([request.getfixturevalue(name)], tmp_path / "short", first_frames(count))
    assert som("replay", bag.path, "--video", tmp_path / f"é.{suffix}")[0] == 0
    film = cv2.VideoCapture(str(tmp_path / f"é.{suffix}"))
    frames = [frame for _ in range(count + 1) if (frame := film.read()[1]) is not None]
    assert (len(frames), round(film.get(cv2.CAP_PROP_FPS))) == (count, 10)
    assert np.abs(frames[0].astype(int) - frames[-1]).max() > 100


def test_a_link_that_is_not_there_leaves_no_video(som, crossroad, tmp_path):
    bag = copy_bag([crossroad], tmp_path / "short", first_frames(1))
    assert_refused(som("replay", bag.path, "--video", tmp_path / "a.mp4", "--link", "car0,nobody"), "nobody")
    assert not (tmp_path / "a.mp4").exists()


def test_the_report_needs_no_network_and_shows_names_as_text_in_a_browser(som, street, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    name = "<b id=x>$\\frac$ & <script>document.title='run'</script>"
    bag = copy_bag(
        [street], tmp_path / "short", first_frames(8), street.site.model_copy(update={"name": name})
    )
    page = tmp_path / "report.html"
    assert som("eval", bag.path, "--report", page)[0] == 0
    assert not re.search(r'(src|href)="(?!data:)|url\(|@import', page.read_text())
    seen = "[document.title, document.body.innerText, [...document.images].map(i => i.naturalWidth)]"
    unfold = "document.querySelectorAll('details').forEach(each => each.open = true)"
    probe = f"({unfold}, JSON.stringify([...{seen}, document.documentElement.scrollWidth - innerWidth]))"
    page.write_text(
        page.read_text()
        + f"<script>onload = () => document.body.innerHTML = btoa(encodeURIComponent({probe}))</script>"
    )
    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    options = [
        *(f"--disable-{word}" for word in quiet),
        "--no-first-run",
        "--window-size=500,800",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    options += [f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    out = subprocess.run(
        [browser, "--headless", *options, "--dump-dom", page.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    ).stdout
    title, text, widths, overflow = json.loads(unquote(b64decode(re.search("<body>(.*?)</body>", out)[1])))
    assert (title, name in text) == ("som_ros", True)
    assert overflow <= 0
    assert len(widths) > 2
    assert min(widths) > 300
