# A pole's tracks for its neighbours. All fields but the last two are as in Tracks.

std_msgs/Header header

int64[] ids
string[] vehicle_ids
float64[] cuboids
float64[] velocities
float64[] yaw_rates
float64[] covariances
float64[] antennas
float64[] unseen

string site                   # The site file's name.
string pole                   # The sender's name.
