"""`python -m som_ros.nodes NAME --ros-args ...` runs one node."""

import sys

from som_ros.nodes.process import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[1:]))
