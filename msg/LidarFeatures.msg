# One scan without the ground and the vehicle itself, small enough (30 kB) for a V2X link.

std_msgs/Header header        # The scan's stamp, and the site's frame.
uint8 OK=0
uint8 DEGRADED=1
uint8 INVALID=2
uint8 status
string reason                 # Why the status is not OK.

string vehicle_id
geometry_msgs/Point origin    # The LiDAR.
geometry_msgs/Pose antenna
geometry_msgs/Vector3 velocity  # Of the antenna, m/s.
float64[7] body               # The vehicle: x, y, z, length, width, height, yaw. NaN if unknown.
float64[3] ground             # z = g0 dx + g1 dy + g2, with dx and dy from origin. NaN if not seen.
float64 voxel_size            # m.
int16[] voxels                # [voxel][x, y, z]: its points' centroid, in cm from origin.
