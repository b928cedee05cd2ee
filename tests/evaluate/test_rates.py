import numpy as np
import pytest
from scipy import stats

from octojax.errors import OctojaxError
from octojax.evaluate import exact
from octojax.evaluate.comparison import Finding
from octojax.evaluate.power import detectable, trials_needed
from octojax.evaluate.rates import Mean, Rate
from octojax.evaluate.tally import Tally

RATES = np.r_[0.001, 0.01, np.arange(1, 50) / 50, 0.99]


def unpaired(*counts):
    return Tally(groups=tuple((Rate(x, n), Rate(y, m)) for x, n, y, m in counts))


def shown(tally):
    p = tally.p
    return Finding.of(tally.difference, tally.interval, p, p).interval


def each(function, draws):
    """The function of each row of draws, worked out once for rows that are alike."""
    rows, inverse = np.unique(draws.reshape(-1, draws.shape[-1]), axis=0, return_inverse=True)
    return np.array([function(*row) for row in rows.tolist()])[inverse.reshape(draws.shape[:-1])]


def holds(intervals, truth):
    return (intervals[..., 0] - 1e-12 <= truth) & (truth <= intervals[..., 1] + 1e-12)


@pytest.mark.parametrize(("successes", "trials"), [(0, 10), (83, 100), (7, 7)])
def test_the_interval_is_wilsons(successes, trials):
    wanted = stats.binomtest(successes, trials).proportion_ci(method="wilson")
    assert Rate(successes, trials).interval == pytest.approx(tuple(wanted))


def test_a_mean_has_students_interval():
    assert Mean.of([1, 2, 6]).interval == pytest.approx(tuple(stats.ttest_1samp([1, 2, 6], 0).confidence_interval()))
    assert Mean.of([2]).to_json() == {"mean": 2, "interval": None, "count": 1}
    assert str(Mean.of([2])) == "2 (one trial)"


@pytest.mark.parametrize(("only_a", "only_b"), [(1, 0), (6, 0), (3, 12), (5, 5), (5100, 4900)])
def test_pairs_get_mcnemars_exact_test(only_a, only_b):
    assert Tally(9, only_a, only_b, 4).p == pytest.approx(stats.binomtest(only_a, only_a + only_b).pvalue)


@pytest.mark.parametrize("counts", [(7, 10, 2, 10), (0, 5, 9, 23), (3, 3, 0, 3), (70, 100, 80, 100)])
def test_unpaired_trials_get_boschloos_test(counts):
    x, n, y, m = counts
    assert unpaired(counts).p == pytest.approx(stats.boschloo_exact([[x, y], [n - x, m - y]]).pvalue, rel=1e-3)


def test_many_unpaired_trials_get_fishers_test():
    wanted = 2 * stats.fisher_exact([[35000, 15000], [28300, 11700]], alternative="less").pvalue
    assert unpaired((35000, 50000, 28300, 40000)).p == pytest.approx(wanted)
    assert unpaired((0, 5000, 5000, 5000)).p == unpaired((5000, 5000, 0, 5000)).p == 0


def test_a_mixture_gets_the_test_that_shuffles_within_each_pair_and_group():
    tally = Tally(2, 5, 1, 3, unpaired((7, 9, 2, 6), (3, 12, 0, 4)).groups)
    first, second = (stats.hypergeom.pmf(np.arange(13), *group) for group in ((15, 9, 9), (16, 3, 12)))
    chances = np.convolve(np.convolve(first, second), stats.binom.pmf(np.arange(7), 6, 0.5))
    assert tally.p == pytest.approx(2 * chances[5 + 7 + 3 :].sum())


def test_the_unpaired_interval_is_newcombes():
    """The figures are from statsmodels' confint_proportions_2indep."""
    assert unpaired((56, 70, 48, 80)).interval == pytest.approx((0.0524, 0.3339), abs=1e-4)
    assert unpaired((0, 10, 0, 20)).interval == pytest.approx((-0.1611, 0.2775), abs=1e-4)


def test_holms_correction_steps_down():
    assert exact.holm([0.04, 0.01, 0.03, 0.6, 0.7]) == pytest.approx([0.12, 0.05, 0.12, 1, 1])


@pytest.mark.parametrize("n", [5, 10, 20])
def test_intervals_cover_as_documented(n):
    chances = stats.binom.pmf(np.arange(n + 1), n, RATES[:, None])
    single = (chances * holds(np.array([Rate(x, n).interval for x in range(n + 1)]), RATES[:, None])).sum(1)
    intervals = np.array([[shown(unpaired((x, n, y, n))) for y in range(n + 1)] for x in range(n + 1)])
    covered = holds(intervals, (RATES[:, None] - RATES)[..., None, None])
    apart = np.einsum("ax,by,abxy->ab", chances, chances, covered)
    counts = np.array([(x, y, n - x - y) for x in range(n + 1) for y in range(n + 1 - x)])
    truths = np.array([(x, y, 1 - x - y) for x in RATES for y in RATES if x + y < 0.9999])[:, None]
    covered = holds(np.array([shown(Tally(0, *row)) for row in counts.tolist()]), truths[..., 0] - truths[..., 1])
    paired = (stats.multinomial.pmf(counts, n, truths) * covered).sum(1)
    assert min(single.mean(), apart.mean(), paired.mean()) > 0.95
    assert min(single.min(), apart.min()) > 0.85
    assert paired.min() > 0.91


@pytest.mark.parametrize(("a", "b"), [([0.5] * 3, [0.5] * 3), ([0.98, 0.5, 0.02], [0.9, 0.1, 0.02])])
@pytest.mark.parametrize(("times", "most"), [(1, 1), (20, 0.97)])
def test_the_interval_over_unequal_tasks_covers_and_errs_wide_only_for_few_trials(a, b, times, most):
    n, m = times * np.array([[2, 30, 10], [20, 5, 10]])
    draws = np.random.default_rng(0).binomial([*n, *m], a + b, (2000, 6)).tolist()
    intervals = [unpaired(*zip(row[:3], n.tolist(), row[3:], m.tolist(), strict=True)).interval for row in draws]
    assert 0.94 < holds(np.array(intervals), np.average(np.subtract(a, b), weights=n * m / (n + m))).mean() < most


def test_holm_keeps_false_verdicts_over_ten_tasks_under_one_in_twenty():
    random = np.random.default_rng(0)
    paired = each(lambda *row: Tally(0, *row).p, random.multinomial(30, [0.25, 0.25, 0.5], (4000, 5)))
    apart = each(lambda x, y: unpaired((x, 30, y, 30)).p, random.binomial(30, 0.5, (4000, 5, 2)))
    ps = np.hstack([paired, apart])
    assert (ps.min(1) <= 0.05).mean() > 0.2
    assert 0.01 < np.mean([min(exact.holm(row)) <= 0.05 for row in ps]) < 0.05


def test_seventy_against_eighty_percent_needs_294_trials():
    assert trials_needed(0.7, 0.8) == trials_needed(0.8, 0.7) == 294
    assert trials_needed(0.7, 0.8, discordance=0.15) < 294 < trials_needed(0.7, 0.8, tasks=5)
    assert (trials_needed(1, 0), trials_needed(1, 0, discordance=1)) == (3, 6)
    assert (detectable(0.75, 294), detectable(0.5, 2)) == (0.1, None)
    for a, b, discordance in [(0.5, 0.5, None), (70, 80, None), (0.7, 0.8, 0.05)]:
        with pytest.raises(OctojaxError):
            trials_needed(a, b, discordance=discordance)


@pytest.mark.parametrize(("a", "b", "tasks"), [(0.9, 0.3, 1), (1.0, 0.8, 5), (0.6, 0.3, 1), (0.05, 0.02, 1)])
def test_the_promised_power_is_there(a, b, tasks):
    random, n = np.random.default_rng(0), trials_needed(a, b, tasks=tasks)
    apart = each(lambda x, y: unpaired((x, n, y, n)).p, random.binomial(n, [a, b], (4000, 2)))
    only_a, only_b = a * (1 - b), b * (1 - a)
    pairs = trials_needed(a, b, discordance=only_a + only_b, tasks=tasks)
    paired = each(lambda *row: Tally(0, *row).p, random.multinomial(pairs, [only_a, only_b, 0], 4000))
    for ps in (apart, paired):
        assert 0.78 < (ps <= 0.05 / tasks).mean() < 0.88
