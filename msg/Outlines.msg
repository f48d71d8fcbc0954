# What stands on the ground in one scan of a roadside LiDAR, and is low and small enough to be a road user.

std_msgs/Header header        # The scan's stamp, and the site's frame.
uint8 OK=0
uint8 DEGRADED=1
uint8 INVALID=2
uint8 status
string reason                 # Why the status is not OK, for people. Programs test reason_codes.

geometry_msgs/Point origin    # The sensor. All is placed by its mount as the site file gives it.
float64[2] ray_steps          # rad from one ray to the next, in azimuth and in elevation.
int32[] vertex_counts         # [object]: how many of the vertices are its own, in turn.
float32[] vertices            # [vertex][x, y, time] of convex hulls seen from above: m from origin, s after the stamp.
float64[] levels              # [object][the ground's z under it, its lowest and its highest return over that], in m.
float64[] range_noise         # [object]: the deviation of a return's range, in m.
uint8[] free_sides            # [object][right, left, near]: 1 if nothing hides that side, so that it ends where it is seen to.
float32[] ground_points       # [sample][x, y, z] on the ground, in m from origin.
float32[] elevations          # [row] of a range image along the site's axes, rising, in rad.
uint8[] ranges                # [row][column], coded as in LidarFeatures. 0 where no ray returned.

uint32 reason_codes           # The bits of ReasonCode.msg. 0 if the status is OK.
