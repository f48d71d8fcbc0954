"""The rclpy shells around the stages."""

import os

# Before NumPy loads. Our matrices are small, and idle BLAS threads spin on the cores that other nodes need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
