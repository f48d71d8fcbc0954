"""Networks, training and ONNX export. Needs the `train` extra."""

from som_ros.core.offline import keep_offline

keep_offline()
