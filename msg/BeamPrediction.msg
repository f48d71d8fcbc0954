# Where to point the millimetre-wave beam for one vehicle.

std_msgs/Header header        # The stamp of the input that it answers, and the site's frame.
uint8 OK=0
uint8 DEGRADED=1
uint8 INVALID=2
uint8 status
string reason                 # Why the status is not OK, for people. Programs test reason_codes.

string vehicle_id
builtin_interfaces/Time target  # The time that the prediction is for.
geometry_msgs/Point position  # Of the antenna at that time. NaN if no range is known.
geometry_msgs/Vector3 velocity  # m/s. NaN if no range is known.
float64 angle                 # rad from broadside, positive to the left. NaN when invalid.
float64 angle_std             # rad. 95% of errors are within 1.96 of these.
int32[] beams                 # Beam ids, in the order in which to try them. Empty when invalid.
float64[] probabilities       # [beam]: the chance that it is the best one.
uint32 probes                 # How many of them to try, to find the best with 99% confidence.
float64[5] weights            # Shares of CSI, camera, depth, position and beam reports in the prediction.
float64 blockage_probability  # The chance that the line of sight is cut within 1 s of the stamp. NaN if unknown.
float64[] gains_db            # [beam]: the power expected on it over that sent, array gain included. Empty if unknown.
float64 elevation             # rad over the array's x-y plane: asin of the direction's z. NaN if unknown.
float64 elevation_std         # rad, as angle_std.
float64[] gain_stds_db        # [beam]: the deviation of gains_db. Empty if unknown.
float64 los_probability       # The chance of a line of sight at the target time. NaN if unknown.
float64 blockage_time         # s from the stamp until it is cut, if it is within 1 s. 0 if it is cut already. NaN if unlikely.
float64 blockage_duration     # s for which it is then expected to stay cut. Infinite if no end is in sight.
int64 blocker_id              # The track that cuts it, as in `tracks`. -1 for a building or the like, and if there is none.
string serving_pole           # The pole that should serve the vehicle at the target time. A lone pole names itself.

uint32 reason_codes           # The bits of ReasonCode.msg. 0 if the status is OK.
