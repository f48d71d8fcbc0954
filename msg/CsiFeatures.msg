# The angular content of one vehicle's sub-6 GHz channel.

std_msgs/Header header        # The estimate's own header.
uint8 OK=0
uint8 DEGRADED=1
uint8 INVALID=2
uint8 status
string reason                 # Why the status is not OK, for people. Programs test reason_codes.

string vehicle_id
float64[] beam_energy         # [beam], zero but for the major beams (MMFF-Net eq. 3). Of a panel, its rows'.
float64[] covariance_real     # [antenna][antenna]: mean of h h^H over subcarriers, scaled to trace 1.
float64[] covariance_imag
float64[] paths               # [path][sine of the angle, its deviation, delay in s after the strongest,
                              #        share of the power], the strongest first. Empty if all is noise.
                              # A deviation of 1 or more: the antennas' phases may have jumped. The sine is then
                              # known modulo 1 / (4 spacing), to that deviation less 1.

uint32 reason_codes           # The bits of ReasonCode.msg. 0 if the status is OK.
