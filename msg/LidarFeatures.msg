# What one scan shows of objects, the ground and empty space, small enough (50 kB) for a V2X link.

std_msgs/Header header        # The scan's stamp, and the site's frame.
uint8 OK=0
uint8 DEGRADED=1
uint8 INVALID=2
uint8 status
string reason                 # Why the status is not OK, for people. Programs test reason_codes.

string vehicle_id
geometry_msgs/Point origin    # The LiDAR.
geometry_msgs/Pose antenna
geometry_msgs/Vector3 velocity  # Of the antenna, m/s.
float64[7] body               # The vehicle: x, y, z, length, width, height, yaw. NaN if unknown.
float64[3] ground             # z = g0 dx + g1 dy + g2, with dx and dy from origin. NaN if not seen.
float64 voxel_size            # m.
int16[] voxels                # [voxel][x, y, z]: its points' centroid, in cm from origin.
int16[] ground_points         # [sample][x, y, z] on the ground, in cm from origin.
int16[] body_points           # [sample][x, y, z] of returns from the vehicle itself, in cm from origin.
float64[4] orientation        # The LiDAR's, as a quaternion x, y, z, w. NaN without a range image.
float32[] elevations          # [row] of the range image, rising, in rad from the LiDAR's x-y plane.
uint8[] ranges                # [row][column]: space was seen empty for 0.005 m times the square of this.
                              # The columns divide the azimuths from -pi to pi evenly.
float64[2] mount_accuracy     # Deviations of the LiDAR's stated mount, in m and rad. NaN if not stated.

uint32 reason_codes           # The bits of ReasonCode.msg. 0 if the status is OK.
