# The power that the millimetre-wave radio measured on the beams that it tried for one vehicle.

std_msgs/Header header        # When they were tried.
string vehicle_id
int32[] beams                 # Beam ids. Two or more say where the vehicle is; all of them are a sweep.
float64[] powers_db           # [beam], against any reference that is the same within the message.
bool absolute                 # The reference is the power sent, as in BeamPrediction.gains_db. Then one beam shows a blockage.
