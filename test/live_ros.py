"""Starting and ending our programs as processes."""

import subprocess
import sys
from contextlib import contextmanager

SOM = [sys.executable, "-m", "som_ros.cli"]
NODE = [sys.executable, "-m", "som_ros.nodes"]


@contextmanager
def running(*command, **options):
    process = subprocess.Popen([str(word) for word in command], **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(60)
