import numpy as np
import pytest

from som_ros.propagation.absorption import air_loss_db_per_m, foliage_loss_db


# The ITU's validation examples for P.676-13.
@pytest.mark.parametrize(
    ("ghz", "db_per_km"),
    [
        (1, 0.00543956),
        (22, 0.187337),
        (28, 0.101756),
        (39, 0.123352),
        (60, 14.7783),
        (73, 0.393232),
        (119, 1.92437),
        (140, 0.923189),
        (183, 27.6777),
        (300, 5.24709),
    ],
)
def test_gases_take_what_the_recommendation_says(ghz, db_per_km):
    assert 1000 * air_loss_db_per_m(ghz * 1e9, 0.0) == pytest.approx(db_per_km, rel=1e-5)


# P.838-3's Table 5, for vertical polarisation.
@pytest.mark.parametrize(
    ("ghz", "k", "alpha"),
    [(10, 0.01129, 1.2156), (28, 0.1964, 0.9277), (60, 0.8515, 0.7486), (100, 1.3680, 0.6765)],
)
@pytest.mark.parametrize("rate", [1.0, 50.0])
def test_rain_takes_what_the_recommendation_says(ghz, k, alpha, rate):
    rain = air_loss_db_per_m(ghz * 1e9, rate) - air_loss_db_per_m(ghz * 1e9, 0.0)
    assert 1000 * rain == pytest.approx(k * rate**alpha, rel=1e-3)


# P.833's Figure 2.
@pytest.mark.parametrize(("carrier", "db_per_m"), [(1e9, 0.2), (30e9, 6.0)])
def test_the_first_leaves_take_the_specific_attenuation_of_woodland(carrier, db_per_m):
    assert foliage_loss_db(np.array([0.01]), carrier) / 0.01 == pytest.approx([db_per_m], rel=0.01)


def test_deep_in_foliage_the_scattered_wave_takes_over():
    loss = foliage_loss_db(np.array([5.0, 30.0, 31.0]), 28e9)
    assert loss[0] == pytest.approx(15.3, abs=0.1)
    assert loss[2] - loss[1] == pytest.approx(0.156, abs=0.002)


def test_every_carrier_that_a_site_may_have_loses_more_in_more_rain_and_foliage():
    for carrier in np.geomspace(1e6, 1e12, 60):
        assert 0 < air_loss_db_per_m(carrier, 0.0) < air_loss_db_per_m(carrier, 100.0) < np.inf
        loss = foliage_loss_db(np.array([0.0, 0.1, 1.0, 10.0, 100.0]), carrier)
        assert loss[0] == 0 and (np.diff(loss) > 0).all() and loss[3] < 25
