# The multipath channel of one link between isotropic, vertically polarised antennas.
# The impulse response is the sum over paths of gain * delta(tau - delay).

std_msgs/Header header        # The stamp of the transmitter's scan, and the site's frame.
uint8 OK=0
uint8 DEGRADED=1
uint8 INVALID=2
uint8 status
string reason                 # Why the status is not OK, for people. Programs test reason_codes.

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
float64 los_probability       # Of a line of sight at the target time. NaN if the scheme gives none.
float64 gain_std_db           # The deviation of the paths' summed power. NaN if the scheme gives none.
builtin_interfaces/Time target  # The time that all of the above is for: the stamp plus the horizon. 0 means the stamp.
float64 blockage_probability  # The chance that the line of sight is cut within 1 s of the stamp. NaN if unknown.
float64 blockage_time         # s from the stamp until it is cut, if it is within 1 s. 0 if it is cut already. NaN if unlikely.
float64 blockage_duration     # s for which it is then expected to stay cut. Infinite if no end is in sight.
int64 blocker_id              # The road user that cuts it, as in `cluster_ids`. -1 for a building or the like, and if there is none.

uint32 reason_codes           # The bits of ReasonCode.msg. 0 if the status is OK.
