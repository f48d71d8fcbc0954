import numpy as np
import pytest
from scipy.constants import epsilon_0

from som_ros.propagation.materials import material_table
from som_ros.world.geometry import Material


@pytest.mark.parametrize(
    ("material", "carrier", "permittivity", "conductivity"),
    [
        (Material.WALL, 1e9, 5.24, 0.0462),
        (Material.WALL, 28e9, 5.24, 0.626),
        (Material.WALL, 140e9, 5.17, 3.167),
        (Material.CLUTTER, 60e9, 5.24, 1.136),
        (Material.GROUND, 28e9, 4.83, 1.135),
        (Material.GLASS, 28e9, 6.31, 0.312),
        (Material.METAL, 28e9, 1.0, 1e7),
        # Gabriel's tabulated dry skin.
        (Material.BODY, 2.45e9, 38.0, 1.46),
        (Material.BODY, 60e9, 7.98, 36.4),
    ],
)
def test_permittivity_and_conductivity_are_the_published_ones(material, carrier, permittivity, conductivity):
    real, loss = material_table(carrier)[material, :2]
    assert real == pytest.approx(permittivity, rel=0.005)
    assert loss * 2 * np.pi * carrier * epsilon_0 == pytest.approx(conductivity, rel=0.005)


def test_every_carrier_that_a_site_may_have_gives_passive_materials_that_reflect():
    tables = np.array([material_table(carrier) for carrier in np.geomspace(1e6, 1e12, 200)])
    real, loss, scattering, thickness = tables.transpose(2, 1, 0)
    assert (real >= 1).all() and (loss > 0).all() and (thickness > 0).all()
    assert ((scattering > 0) & (scattering <= 1)).all()
    index = np.sqrt(real - 1j * loss)
    reflection = abs((1 - index) / (1 + index))
    assert reflection[Material.METAL].min() > 0.998
    building = reflection[[Material.WALL, Material.GROUND, Material.GLASS]]
    assert building.min() > 0.35 and building.max() < 0.45


def test_a_caller_may_change_its_table():
    table = material_table(28e9)
    assert table.shape == (len(Material), 4) and table.flags.c_contiguous
    table[:] = 0
    assert material_table(28e9).all()
