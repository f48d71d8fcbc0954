# The multipath channel of one link between isotropic, vertically polarised antennas.
# The impulse response is the sum over paths of gain * delta(tau - delay).

std_msgs/Header header        # The stamp of the transmitter's scan, and the site's frame.
uint8 OK=0
uint8 DEGRADED=1
uint8 INVALID=2
uint8 status
string reason                 # Why the status is not OK.

uint8 LINE_OF_SIGHT=0
uint8 GROUND=1
uint8 STATIC=2
uint8 DYNAMIC=3

string tx_id
string rx_id
geometry_msgs/Point tx_position
geometry_msgs/Point rx_position
float64 carrier               # Hz.
float64 ricean_factor         # Line-of-sight power over all the rest, linear.
float64[3] power_ratios       # Ground, static and dynamic shares of the rest. They sum to 1, if there is any.
uint8[] kinds                 # [path].
int64[] ids                   # [path]: stable while the path lives.
int64[] objects               # [path]: the id of the cluster that it touches, or -1.
float64[] gains_real          # [path]: amplitude. The phase follows the Doppler shift; its origin is arbitrary.
float64[] gains_imag
float64[] delays              # [path]: absolute, in s.
float64[] departures          # [path][azimuth, elevation] in rad, in the site's frame.
float64[] arrivals            # [path][azimuth, elevation], pointing from the receiver back along the path.
float64[] dopplers            # [path] in Hz, positive while the path shortens.
float64 los_probability       # Of a line of sight. NaN if the scheme gives none.
float64 gain_std_db           # The deviation of the paths' summed power. NaN if the scheme gives none.
