# Where a vehicle says that it is, as in a CAM or a basic safety message.

std_msgs/Header header        # When the fix was made. The frame is the site's, or "wgs84".
string vehicle_id
geometry_msgs/Point position  # In the site's frame. Only x and y are used.
float64 latitude              # Degrees. With the frame "wgs84" these two stand in for position,
float64 longitude             # and the site file needs an origin.
float64 accuracy              # m: the deviation along each axis. 0 if unknown, which is taken as 2.
