# The vehicles that the detector found in one image.

std_msgs/Header header        # The image's own header.
uint8 OK=0
uint8 DEGRADED=1
uint8 INVALID=2
uint8 status
string reason                 # Why the status is not OK, for people. Programs test reason_codes.

uint32 width
uint32 height
float64[4] intrinsics         # fx, fy, cx, cy in pixels.
float64[] boxes               # [box][left, top, right, bottom] in pixels; the image spans 0 to width.
float64[] scores              # [box], 0 to 1.
float64[] angles              # [box][front, middle, rear] in rad from the image's left edge (MMFF-Net eq. 7).
uint8[] image                 # [224][224][r, g, b], or empty unless the front-end's send_image is set.

uint32 reason_codes           # The bits of ReasonCode.msg. 0 if the status is OK.
