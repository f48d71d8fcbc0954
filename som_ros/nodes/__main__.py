"""`python -m som_ros.nodes NAME [--network lan] --ros-args ...` runs one node."""

import sys

from som_ros.nodes.entry import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
