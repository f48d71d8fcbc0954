# The clusters around one link and the scatterers recognised on them.
# They are for the `target` of the ChannelPaths with the same stamp and ends.

std_msgs/Header header        # The stamp of the transmitter's scan, and the site's frame.
uint8 OK=0
uint8 DEGRADED=1
uint8 INVALID=2
uint8 status
string reason                 # Why the status is not OK, for people. Programs test reason_codes.

string tx_id
string rx_id
geometry_msgs/Point tx_position
geometry_msgs/Point rx_position
int64[] cluster_ids           # [cluster]: stable while the cluster is seen. From 2^40 up, a road user's in every link.
float64[] cuboids             # [cluster][x, y, z, length, width, height, yaw] in m and rad.
float64[] velocities          # [cluster][x, y, z] in m/s.
uint8[] dynamic               # [cluster]: 1 once it has been seen to move.
int64[] ids                   # [scatterer]: stable while it lives.
float64[] positions           # [scatterer][x, y, z].
int64[] owners                # [scatterer]: the id of its cluster.

uint32 reason_codes           # The bits of ReasonCode.msg. 0 if the status is OK.
