"""The `som` command."""

import som_ros.nodes  # noqa: F401  # It loads no ROS, and keeps BLAS to one thread.
from som_ros.core.offline import keep_offline

keep_offline()
