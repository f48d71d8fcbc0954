# The bits of a message's reason_codes: why its status is not OK. Several may be set, and at least one is.
# Test one as `reason_codes & ReasonCode.BLOCKED`. An answer also has the codes of the inputs that spoiled it.

uint32 NONE=0
uint32 OTHER=1                # The sender gave no code, as in the bags of the first release.
uint32 SENSOR_SILENT=2        # A sensor, or the other end of a link, sends nothing.
uint32 INPUT_STOPPED=4        # The vehicle is no longer heard. This is its last beam until it is again.
uint32 INVALID_INPUT=8        # A message is malformed or absurd, or does not match the site file.
uint32 OVER_LIMIT=16          # There are too many vehicles, or a message holds too much.
uint32 CLOCK=32               # Stamps jump, stand still, or are out of step with the other sources'.
uint32 CALIBRATION=64         # A mount, a lens or the antennas' phases are unknown, wrong or being learned.
uint32 POSE=128               # A vehicle's pose or velocity is missing or wrong.
uint32 NOT_SEEN=256           # A working sensor does not see the vehicle, the ground or the space on the way.
uint32 NO_ESTIMATE=512        # The scheme has no answer.
uint32 TOO_UNCERTAIN=1024     # It has one, with a deviation too great to act on.
uint32 AMBIGUOUS=2048         # The measurements fit more than one direction.
uint32 BLOCKED=4096           # The line of sight is cut.
