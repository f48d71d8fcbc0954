# Every road user that a roadside unit follows, connected or not.

std_msgs/Header header        # The time for which they hold, and the site's frame.

int64[] ids                   # [track]: kept for as long as it is followed, and never used again.
string[] vehicle_ids          # [track]: empty unless it is a connected vehicle.
float64[] cuboids             # [track][x, y, z, length, width, height, yaw] in m and rad. Once it has moved, yaw is its heading.
float64[] velocities          # [track][x, y, z] in m/s.
float64[] yaw_rates           # [track] in rad/s.
float64[] covariances         # [track][xx, xy, yy] of its position in m^2, with what is unknown of the mounts.
float64[] antennas            # [track][x, y, z]. NaN unless it is a connected vehicle.
float64[] unseen              # [track]: s since a sensor last measured its body. Infinite if none has.
