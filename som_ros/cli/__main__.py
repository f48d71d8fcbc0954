"""`python -m som_ros.cli` is `som`."""

import sys

from som_ros.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
