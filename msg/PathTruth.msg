# The ray-traced paths of one link. For training and scoring only.
# A path whose interactions are not known has one point of NaN, of type 0. Unknown angles are NaN too.

std_msgs/Header header

uint8 SPECULAR=1
uint8 DIFFUSE=2
uint8 DIFFRACTION=8

string tx_id
string rx_id
geometry_msgs/Point tx_position
geometry_msgs/Point rx_position
float64[] gains_real          # [path]: amplitude, carrier phase included.
float64[] gains_imag
float64[] delays              # [path]: absolute, in s.
float64[] dopplers            # [path] in Hz.
float64[] points              # [interaction][x, y, z], in order along each path.
int32[] point_paths           # [interaction]: the index of its path. A line of sight has none.
uint8[] point_types           # [interaction]: SPECULAR, DIFFUSE or DIFFRACTION.
float64[] departures          # [path][azimuth, elevation], as in ChannelPaths. Empty if the points give them.
float64[] arrivals
