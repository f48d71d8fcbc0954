# The installation as it really is. For training and scoring only.

std_msgs/Header header
string site                   # A site file, as JSON, with the true mounts, antenna phases and clock offsets.
