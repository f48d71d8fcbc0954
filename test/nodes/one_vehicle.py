"""One host of test_hosts.py: a standing vehicle's LiDAR and its `som run`. Prints each channel's state."""

import json
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from som_ros.bench.rig import Rig
from som_ros.core import topics
from som_ros.core.files import RECORDINGS
from som_ros.core.messages import ChannelPaths
from som_ros.core.site import save_site
from som_ros.nodes.children import child
from som_ros.nodes.process import ros
from som_ros.recording.bag import Bag

name, bag = sys.argv[1], Bag(RECORDINGS / "crossroad")
records = [
    next(bag.records([f"{name}/{port}"]))._replace(topic=port) for port in (topics.ODOMETRY, topics.POINTS)
]
with tempfile.TemporaryDirectory() as folder, suppress(KeyboardInterrupt), ros() as check:
    v2x = bag.site.v2x.model_copy(update={"links": (("car0", "car1"),)})
    save_site(bag.site.model_copy(update={"v2x": v2x}), site := Path(folder, "site.yaml"))
    rig = Rig(name, check)
    heard = rig.listen(topics.PATHS, ChannelPaths)
    with child(
        [
            sys.executable,
            "-m",
            "som_ros.cli",
            "run",
            "vehicle",
            "--site",
            site,
            "--vehicle",
            name,
            "--namespace",
            name,
            "--network",
            "lan",
        ]
    ):
        while True:
            rig.wait_until(time.monotonic() + 0.2 - time.time() % 0.2)
            rig.send(record.stamped(round(time.time() * 5) * 200_000_000) for record in records)
            while heard:
                paths = heard.pop(0)[1]
                print(json.dumps([paths.status, paths.reason, len(paths.delays)]), flush=True)
