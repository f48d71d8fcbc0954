"""What each field of a sample holds. Every data set carries this, and docs/datasets.md lists them."""

from __future__ import annotations

from som_ros.core.messages import Csi, Stamped, VehiclePosition
from som_ros.core.sensors import Cloud, ColourImage, DepthImage, Odometry

AGE = "_age"  # After an input's name.
OF_ENDS = "tx_cloud", "tx_pose", "rx_cloud", "rx_pose"  # The inputs that a link's terminals give.

KEYS = {
    "run": "The recording: a key of `runs`, and its folder under runs/.",
    "site": "The site's name.",
    "source": "simulated, measured or unknown, as the site file states. The run's `source` has details.",
    "tx_id": "The pole, or a link's transmitter.",
    "rx_id": "The vehicle, or a link's receiver.",
    "stamp_ns": "The time of the inputs, in ns.",
    "target_ns": "The time of the labels, in ns: the stamp plus the horizon.",
}
INPUTS: dict[type[Stamped], str] = {
    ColourImage: "A JPEG or PNG file with the pixels that were recorded. It is not rectified here.",
    DepthImage: "An .npz file. metres: (height, width) float32 along the optical axis, NaN where unknown.",
    Cloud: "An .npz file. points: (n, 3) in m, float32 unless over 16 km out. "
    "frame: the name of their frame, as a rule the LiDAR's own. "
    "times, if recorded: (n,) in s after the scan's stamp.",
    Csi: "An .npz file, of this vehicle. response: (subcarriers, antennas) complex64, uncalibrated. "
    "subcarriers: Hz from the carrier. carrier: Hz.",
    VehiclePosition: "What the vehicle broadcast: x and y in m in the site's frame, and the deviation "
    "that it stated in m, or 0.",
    Odometry: "That end's pose in its odometry's frame: x, y, z in m, and a quaternion x, y, z, w.",
}
AGES = "The sample's stamp less that input's, in s. Slightly negative for one that was stamped just after."
LABELS = {
    "best_beam": "The id of the codebook's strongest beam. Null if no path reaches the array's front.",
    "beam_powers": "An .npz file. powers_db: (beams,) float32, in the order of the pole's `beam_ids`.",
    "beams_from": "traced: from the paths, as the mean over the radio's band, in dB over the power sent, "
    "and -300 for none. "
    "sweep: as the radio reported them. "
    "direction: the pattern towards the antenna, in dB over the array's full gain, blind to obstacles.",
    "scored": "Whether the traced scores of `som eval` count this slot.",
    "angle": "rad from the array's true broadside to the antenna, positive to the left. Null behind it.",
    "elevation": "rad over the array's x-y plane, likewise.",
    "tx_position": "The true x, y and z of the array or the antenna, in m in the site's frame.",
    "rx_position": "The same for the receiver.",
    "blocked": "Whether the traced link has no line of sight at the target time.",
    "blockage_ahead": "Whether it has none at some traced time from the stamp to 1 s later. "
    "Null if it is clear where traced, but not traced throughout.",
    "paths": "An .npz file of the traced paths between isotropic antennas. gains: complex amplitudes. "
    "delays: s. dopplers: Hz. departures, arrivals: (paths, 2) azimuth and elevation in rad, in the site's "
    "frame. points: (n, 3) interactions in m. point_paths: each one's path. point_types: 1 specular, "
    "2 diffuse, 8 diffraction, 0 unknown.",
}
