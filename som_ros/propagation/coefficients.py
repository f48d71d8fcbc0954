"""How much of a field a surface reflects and a wedge diffracts. Time goes as exp(+jwt)."""

from __future__ import annotations

import cmath
import math

from som_ros.core.geometry import Array
from som_ros.core.kernel_calls import bare_kernel
from som_ros.propagation.vectors import TINY
from som_ros.world.geometry import Material

Matrix = tuple[complex, complex, complex, complex]  # 2 by 2, by rows

PERMITTIVITY, LOSS, SCATTERING, THICKNESS = range(4)  # the columns of a table of materials
_CLUTTER = int(Material.CLUTTER)
_OPAQUE = 14.0  # nepers there and back, after which a slab's far side returns under a millionth
_SERIES_LIMIT = 12.0  # Beyond it the transition function's asymptotic series is right to 0.0001.
_SERIES_TERMS = 48
# A face includes its rim, so a ray on a shadow boundary is blocked or reflected. Rounding must not disagree.
_RIM = 1e-9  # rad
_EIGHTH_TURN_BACK = cmath.exp(-0.25j * math.pi)


@bare_kernel
def slab(materials: Array, material: int, wavelength: float, cos: float) -> tuple[complex, complex]:
    """A smooth slab's TE and TM reflection coefficients (ITU-R P.2040). A conductor's are -1 and 1."""
    permittivity = complex(materials[material, PERMITTIVITY], -materials[material, LOSS])
    real, loss = permittivity.real - 1 + cos * cos, -permittivity.imag
    root_real = math.sqrt((math.sqrt(real * real + loss * loss) + real) / 2) + TINY
    root = complex(root_real, -loss / (2 * root_real))
    te, tm = _ratio(cos - root, cos + root), _ratio(permittivity * cos - root, permittivity * cos + root)
    phase = 4 * math.pi * materials[material, THICKNESS] / wavelength
    if phase * root.imag < -_OPAQUE:
        return te, tm
    echo = math.exp(phase * root.imag) * turn(-phase * root.real)
    return _ratio(te * (1 - echo), 1 - te * te * echo), _ratio(tm * (1 - echo), 1 - tm * tm * echo)


@bare_kernel
def specular(materials: Array, material: int, wavelength: float, cos: float) -> tuple[complex, complex]:
    """What is left of those when the surface has scattered its share."""
    te, tm = slab(materials, material, wavelength, cos)
    kept = 0.0 if material == _CLUTTER else math.sqrt(1 - materials[material, SCATTERING] ** 2)
    return kept * te, kept * tm


@bare_kernel
def turn(angle: float) -> complex:
    return complex(math.cos(angle), math.sin(angle))


@bare_kernel
def squared(value: complex) -> float:
    """Of its size."""
    return value.real**2 + value.imag**2


@bare_kernel
def _ratio(above: complex, below: complex) -> complex:
    """Zero where numba's division would raise."""
    return above * below.conjugate() * (1 / (squared(below) + TINY**4))


@bare_kernel
def transition(x: float) -> complex:
    """Kouyoumjian and Pathak's F."""
    if x > _SERIES_LIMIT:
        y = 1 / (2 * x)
        return complex(1 - 3 * y**2 + 105 * y**4, y - 15 * y**3 + 945 * y**5)
    total, term = 0j, 2j * x
    for index in range(_SERIES_TERMS):
        total += term
        term *= 2j * (x / (2 * index + 3))
    return math.sqrt(math.pi * x) * turn(x + math.pi / 4) - total


@bare_kernel
def _term(angle: float, exterior: float, kl: float) -> complex:
    """One of the UTD's four, at an angle into the light from its shadow boundary."""
    angle -= 2 * exterior * math.floor(angle / (2 * exterior) + 0.5)
    angle = angle if abs(angle) > TINY else TINY
    return transition(2 * kl * math.sin(angle / 2) ** 2) * (1 / math.tan(angle * math.pi / (2 * exterior)))


@bare_kernel
def _face_reflection(
    materials: Array, material: int, wavelength: float, sin_skew: float, cos_skew: float, grazing: float
) -> Matrix:
    """Of the hard and soft components, on a wedge's face that a ray meets at an angle round the edge."""
    sin, cos = math.sin(grazing), math.cos(grazing)
    te, tm = specular(materials, material, wavelength, abs(sin) * sin_skew)
    size = cos**2 + (sin * cos_skew) ** 2 + TINY
    soft_share, coupling = (sin * cos_skew) ** 2 / size, (te + tm) * (cos * sin * cos_skew / size)
    return tm - (te + tm) * soft_share, coupling, -coupling, te - (te + tm) * soft_share


@bare_kernel
def wedge(
    materials: Array,
    material: int,
    wavelength: float,
    exterior: float,
    source: float,
    target: float,
    cos_skew: float,
    distance: float,
) -> Matrix:
    """The UTD's coefficients for the hard and soft components, in the root of a metre.

    `source` and `target` are angles from the first face, `cos_skew` is along the edge, and `distance` is
    s s' / (s + s'). They are Kouyoumjian and Pathak's on a perfect conductor. Otherwise each face weights its
    term by its reflection, as in Luebbers's, and both weight the far shadow boundary's, as in Holm's. A
    face's reflection is that of the ray which is nearer to it, so the result is reciprocal.
    """
    sin_skew, k = math.sqrt(max(1 - cos_skew**2, TINY)), 2 * math.pi / wavelength
    kl, low, high = k * distance * sin_skew**2, min(source, target), max(source, target)
    near, far = _term(math.pi - high + low - _RIM, exterior, kl), _term(math.pi + high - low, exterior, kl)
    of_first, of_second = (
        _term(math.pi - high - low + _RIM, exterior, kl),
        _term(math.pi + high + low + _RIM, exterior, kl),
    )
    sense = cos_skew if source <= target else -cos_skew
    first = _face_reflection(materials, material, wavelength, sin_skew, sense, low)
    second = _face_reflection(materials, material, wavelength, sin_skew, sense, exterior - high)
    factor = _EIGHTH_TURN_BACK * (-math.pi / (2 * exterior * math.sqrt(2 * math.pi * k) * sin_skew))
    return (
        factor * (near + far * first[0] * second[0] + of_first * first[0] + of_second * second[0]),
        factor * (of_first * first[1] + of_second * second[1]),
        factor * (of_first * first[2] + of_second * second[2]),
        factor * (near + far * first[3] * second[3] + of_first * first[3] + of_second * second[3]),
    )
