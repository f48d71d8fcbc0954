# Where the vehicles really are. For training and scoring only.

std_msgs/Header header
string[] vehicle_ids
uint8[] connected             # [vehicle]: 1 if it has a radio.
float64[] antennas            # [vehicle][x, y, z].
float64[] velocities          # [vehicle][x, y, z] in m/s.
float64[] cuboids             # [vehicle][x, y, z, length, width, height, yaw].
float64[] boxes               # [vehicle][left, top, right, bottom] of its visible pixels, or NaN.
string[] kinds                # [vehicle]: such as saloon, bus, lorry, cyclist or pedestrian. Empty if not known.
