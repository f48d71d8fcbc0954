import os
import platform
import subprocess
import sys
import tracemalloc

import pytest
from helpers import RSU_SITE

from som_ros.graph.graphs import rsu_graph

SCANS = """
import resource
import sys

from som_ros.core.memory import settle_memory

if sys.argv[1] == "settled":
    settle_memory()
for _ in range(3):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    arrays = [b"x" * 1_000_000 for _ in range(8)]
    del arrays
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is glibc's behaviour")
def test_a_settled_process_reuses_its_scratch_memory():
    # Dask leaves such a variable behind, and glibc adapts only without one.
    usual = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    plain, settled = (
        int(subprocess.check_output([sys.executable, "-c", SCANS, how], env=usual))
        for how in ("plain", "settled")
    )
    assert settled < plain / 10


def test_a_restart_needs_little_scratch_memory():
    for node in rsu_graph(RSU_SITE, {}, {}):
        runner = node.runner(RSU_SITE)
        tracemalloc.start()
        runner.restart()
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak - kept < 2e6, node.name
