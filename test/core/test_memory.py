import platform
import subprocess
import sys

import pytest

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
    plain, settled = (
        int(subprocess.check_output([sys.executable, "-c", SCANS, how])) for how in ("plain", "settled")
    )
    assert settled < plain / 10
