# One sub-6 GHz channel estimate between the roadside array and one vehicle.
#
# Antenna order: that of the site file's csi_array. A line's antenna 0 is at its -y end (on the right,
# looking along broadside).
# Phase sign: a path of delay tau contributes exp(-j 2 pi f tau). A vehicle on the left (a positive
# angle) therefore makes the phase grow with the antenna index.
# Scale, common phase and timing offset are free, and may change in every message.
# Subcarriers may come in any order and with gaps. Null ones may hold any finite value.
# A radio that gives one wideband matrix sends it as a single subcarrier, at 0 Hz. See docs/csi.md.

std_msgs/Header header        # When the channel was sounded.
string vehicle_id
float64 carrier               # Hz.
float64[] subcarriers         # Hz, relative to the carrier.
uint32 antennas
float32[] response_real       # [subcarrier][antenna]: the antenna index runs fastest.
float32[] response_imag
