# The objects of a vehicle's size in one depth image, and the outlines of all that may be road users.

std_msgs/Header header        # The image's stamp, and the site's frame.
uint8 OK=0
uint8 DEGRADED=1
uint8 INVALID=2
uint8 status
string reason                 # Why the status is not OK, for people. Programs test reason_codes.

float64[] cuboids             # [candidate][x, y, z, length, width, height, yaw] in m and rad.
float64[] roofs               # [candidate][x, y, z]: the middle of the roof.
float64[] foreground          # Empty. Only bags of the first release have it.
uint8[] clipped               # [candidate]: 1 if the left or right edge of the image cuts it.
float32[] image               # [224][224] scaled to 0..1 (MMFF-Net eq. 9), or empty unless send_image is set.

# The fields of Outlines.msg, from which the objects are tracked. Without them, the cuboids are.
geometry_msgs/Point origin
float64[2] ray_steps
int32[] vertex_counts
float32[] vertices
float64[] levels
float64[] range_noise
uint8[] free_sides
float32[] ground_points
float32[] elevations
uint8[] ranges

uint32 reason_codes           # The bits of ReasonCode.msg. 0 if the status is OK.
