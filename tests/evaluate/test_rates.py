import pytest
from scipy import stats

from octojax.evaluate.rates import Rate


@pytest.mark.parametrize(("successes", "trials"), [(0, 10), (83, 100), (7, 7)])
def test_the_interval_is_wilsons(successes, trials):
    wanted = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    assert Rate(successes, trials).interval == pytest.approx(tuple(wanted))
