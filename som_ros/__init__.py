"""Millimetre-wave beams and channels from cameras, depth, sub-6 GHz CSI and LiDAR."""

import pkgutil

__version__ = "0.1.0"

# rosidl generates som_ros.msg into another folder than a checkout or a pip install lives in.
__path__ = pkgutil.extend_path(__path__, __name__)
