import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from som_ros.world.assignment import assign


@pytest.mark.parametrize("gated", [1, 3, 20])
@pytest.mark.parametrize("step", [1e-9, 0.25])
def test_an_assignment_costs_no_more_than_scipys(gated, step):
    rng = np.random.default_rng(0)
    for shape in rng.integers(0, 25, (60, 2)):
        costs = step * np.round(rng.uniform(0, gated, shape) / step)
        matches, clipped = assign(costs), np.minimum(costs, 1)
        rows = np.flatnonzero(matches >= 0)
        assert len(set(matches[rows])) == len(rows)
        assert (costs[rows, matches[rows]] < 1).all()
        best = (1 - clipped[linear_sum_assignment(clipped)]).sum()
        assert (1 - costs[rows, matches[rows]]).sum() == pytest.approx(best)
