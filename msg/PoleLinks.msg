# What one pole expects of its links to some vehicles, and which pole it takes to serve each.

std_msgs/Header header        # The stamp of the beams that it sums up, and the site's frame.
string site                   # The site file's name. Poles of other sites ignore each other.
string pole                   # The sender's name.

string[] vehicle_ids
float64[] snrs_db             # [vehicle][mean, deviation] on its best beam at the target time. NaN without a valid beam.
float64[] blockages           # [vehicle][probability, time, duration], as in BeamPrediction. NaN if unknown.
string[] serving_poles        # [vehicle]
int64[] serving_since         # [vehicle]: the target time in ns from which that pole serves it. The latest holds. 0 at first.
uint8[] first_hand            # [vehicle]: 1 if the sender is that pole, or hears it.
