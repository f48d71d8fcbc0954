"""Starting and ending our programs as processes."""

import signal
import subprocess
import sys
from contextlib import contextmanager

SOM = [sys.executable, "-m", "som_ros.cli"]
NODE = [sys.executable, "-m", "som_ros.nodes"]


@contextmanager
def running(*command, stop=signal.SIGTERM, **options):
    process = subprocess.Popen([str(word) for word in command], **options)
    try:
        yield process
    finally:
        process.send_signal(stop)
        process.wait(60)
