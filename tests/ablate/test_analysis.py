"""Run with -s to see the error rates that docs/reports.md quotes."""

import re

import numpy as np
import pytest
from scipy import stats

from octojax.ablate.analysis import analyse, smallest_effect
from octojax.ablate.intervals import dunnett, paired
from octojax.ablate.outcome import Arm
from tests.ablate.findings import failing, findings

STUDIES = 10_000


def rows(found):
    return {(row.arm, row.target): row for row in analyse(found).differences}


def test_dunnett_agrees_with_scipy():
    samples = np.random.default_rng(0).normal(size=(5, 3))
    theirs = stats.dunnett(*samples[1:], control=samples[0], random_state=0)
    for statistic, p in zip(theirs.statistic, theirs.pvalue, strict=True):
        assert dunnett(4, 10, p) == pytest.approx(abs(statistic), rel=0.01)
    for count, freedom, alpha, correlation in [(3, 1, 0.05, 0.5), (2, 2, 0.01, 0.5), (4, 7, 0.05, 0.0)]:
        edge = np.full(count, dunnett(count, freedom, alpha, correlation))
        law = stats.multivariate_t(shape=correlation + (1 - correlation) * np.eye(count), df=freedom, seed=0)
        assert 1 - law.cdf(edge, lower_limit=-edge, maxpts=20_000) == pytest.approx(alpha, rel=0.03)


def test_two_arms_get_the_paired_t_interval():
    base, other = [0.50, 0.61, 0.42], [0.30, 0.44, 0.20]
    (row,) = rows(findings({"base": {"a": base}, "other": {"a": other}})).values()
    assert row.interval == pytest.approx(tuple(stats.ttest_rel(other, base).confidence_interval()))
    assert (row.verdict, row.relative) == ("better", pytest.approx(0.94 / 1.53 - 1))
    (row,) = rows(findings({"base": {"a": base}, "other": {"a": other}}, "success", 1000)).values()
    assert row.verdict == "worse"


def normal(*deviations):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(STUDIES, len(deviations), 3)) * np.array(deviations)[:, None]
    return noise + rng.normal(size=(STUDIES, 1, 3)), 0, None


def rates(*means):
    rng, means = np.random.default_rng(0), np.array(means)
    spread = 0.5 * np.minimum(means, 1 - means)[:, None] * rng.uniform(-1, 1, (STUDIES, len(means), 3))
    return rng.binomial(100, means[:, None] + spread) / 100, means[1:] - means[0], 100


def episodes(concentration):
    """Each arm has its own chance on each episode, which its seeds share."""
    rng = np.random.default_rng(0)
    chances = rng.beta(concentration, concentration, (STUDIES, 5, 1, 50))
    return (rng.random((STUDIES, 5, 3, 50)) < chances).mean(-1), 0, 50


@pytest.mark.parametrize(
    ("make", "arguments", "most"),
    [
        (normal, [1, 1], 0.056),
        (normal, [1] * 5, 0.05),
        (normal, [1] * 25, 0.05),
        (normal, [1, 10, 1, 1, 1], 0.056),
        (normal, [1, 10] + [1] * 23, 0.056),
        (normal, [10, 1, 1, 1, 1], 0.09),
        (normal, [1] + [10] * 5 + [1] * 19, 0.1),
        (rates, [0.5] * 5, 0.05),
        (rates, [0.5, 0, 0, 1, 0.5], 0.05),
        (episodes, [1], 0.05),
        (episodes, [0.2], 0.11),
    ],
)
def test_coverage(make, arguments, most):
    values, truth, trials = make(*arguments)
    found, arms = paired(values, trials), values.shape[1] - 1
    miss = abs(found.difference - truth)
    own = stats.t.ppf(1 - 0.025 / arms, 2) * stats.sem(values[:, 1:] - values[:, :1], -1)
    pooled = dunnett(arms, 2 * arms, 0.05) * found.deviation[:, None] * (2 / 3) ** 0.5
    print("\n", make.__name__, arguments, f"least coverage {(miss <= found.margin).mean(0).min():.1%}")
    for name, margin in {"report": found.margin, "Dunnett": pooled, "paired t": own}.items():
        effect = np.quantile((margin + truth - found.difference)[:, -1], 0.8)
        print(f"  {name}: some interval misses in {(miss > margin).any(1).mean():.1%}; detects {effect:.2f}")
    assert (miss > found.margin).any(1).mean() <= most
    assert (miss <= found.margin).mean(0).min() > 0.944


def test_coverage_with_missing_runs():
    values, *_ = normal(*[1] * 5)
    values[:, 1, 0] = values[:, 2, 1] = np.nan
    found = paired(values, None)
    assert (found.deviation**2).mean() == pytest.approx(1, rel=0.03)
    assert (abs(found.difference) > found.margin).any(1).mean() < 0.05


def test_identical_arms_are_inconclusive_on_all_targets_together():
    rng, wrong = np.random.default_rng(0), []
    for _ in range(400):
        values = {arm: {target: rng.normal(1, 0.1, 3) for target in "abcd"} for arm in ("base", "same")}
        wrong.append([row.verdict != "inconclusive" for row in rows(findings(values)).values()])
    overall, *targets = np.transpose(wrong)
    assert 0.02 < overall.mean() < 0.08
    assert 0.02 < np.any(targets, 0).mean() < 0.08  # without the correction, 0.19


@pytest.mark.parametrize(("base", "other"), [(0, 0), (1, 1), (0.5, 0.6), (0, 0.05)])
def test_seeds_that_agree_leave_the_doubt_of_the_episodes(base, other):
    (row,) = rows(findings({"base": {"a": [base] * 3}, "other": {"a": [other] * 3}}, "success", 20)).values()
    assert row.interval[0] < row.difference - 0.2 < row.difference + 0.2 < row.interval[1]
    assert row.verdict == "inconclusive"
    assert (row.relative is None) == (base == 0)


def test_equal_differences_of_errors_have_a_width():
    (row,) = rows(findings({"base": {"a": [1, 2, 3]}, "other": {"a": [1.001, 2.001, 3.001]}})).values()
    assert row.interval == pytest.approx((-0.019, 0.021), abs=1e-4)


def test_failed_and_missing_runs():
    values = {arm: {"a": [1 + shift, 2 + shift, 3 + shift]} for shift, arm in enumerate(("base", "two", "one", "none"))}
    found = failing(findings(values), ("two", 2), ("one", 0), ("one", 1))
    analysis = analyse(found.model_copy(update={"outcomes": found.outcomes[:-3]}))
    two, one = analysis.differences
    assert (two.by_seed, two.baseline, two.verdict) == ({0: 1, 1: 1}, 1.5, "worse")
    assert (one.by_seed, one.interval, one.verdict) == ({2: 2}, None, "no verdict")
    assert analysis.problems() == [
        "'none' is not compared: no seed finished in both it and the baseline.",
        "'two' did not finish with seed 2: Out of memory.",
        "'one' did not finish with seeds 0, 1: Out of memory.",
        "'none' did not finish with seeds 0, 1, 2: Not run yet.",
    ]


def test_arms_with_unasked_differences_are_refused():
    data = {"base": {"x": "1", "y": "1"}, "asked": {"x": "1"}, "other": {"x": "2", "y": "1"}, "absent": {"y": "1"}}
    arms = [Arm(name=name, may_differ=("y",)) for name in list(data)[1:]]
    analysis = analyse(findings({name: {"a": [1, 2, 3]} for name in data}, arms=arms, data=data))
    assert [row.arm for row in analysis.differences] == ["asked"]
    why = "it differs from the baseline in x, which the study did not ask for"
    assert analysis.refused == {"other": why, "absent": why}

    few, many = (findings({"base": {"a": [0, 1]}, "other": {"a": [0, 1]}}, "success", n) for n in (10, 20))
    mixed = few.model_copy(update={"outcomes": few.outcomes[:2] + many.outcomes[2:]})
    assert "same number of episodes on a" in analyse(mixed).refused["other"]


def test_overall_error_has_no_scale_and_omits_what_was_dropped():
    base = {"small": [0.01] * 3, "large": [100] * 3, "bad": [1] * 3}
    other = {"small": [0.0025] * 3, "large": [100] * 3, "bad": [50] * 3}
    row = rows(findings({"base": base, "other": other}, arms=[Arm(name="other", without=("bad",))]))["other", None]
    assert (row.over, row.relative, row.verdict) == (("small", "large"), pytest.approx(-0.5), "better")


def test_overall_error_omits_what_the_baseline_never_saw():
    values = {"alone": {"a": [1] * 3, "b": [50] * 3}, "pooled": {"a": [1.2] * 3, "b": [1] * 3}}
    row = rows(findings(values, arms=[Arm(name="alone", only=("a",))]))["pooled", None]
    assert (row.over, row.verdict) == (("a",), "worse")


def test_an_erratic_error_on_a_dropped_source_hides_no_other_arms_gain():
    values = {"base": [1, 1.01, 0.99], "same": [1.01, 1, 1], "gain": [0.8, 0.8, 0.79], "without": [3, 9, 5]}
    values = {arm: {"a": errors} for arm, errors in values.items()}
    assert rows(findings(values))["gain", "a"].verdict == "inconclusive"
    assert rows(findings(values, arms=[Arm(name="without", without=("a",))]))["gain", "a"].verdict == "better"


@pytest.mark.parametrize(("seeds", "arms"), [(3, 1), (5, 4)])
def test_the_smallest_effect_is_found_four_times_in_five(seeds, arms):
    deviations, points = map(float, re.search(r"(\S+) sta.* and (\d+) p", smallest_effect(seeds, arms, 100)).groups())
    noise = np.random.default_rng(1).normal(size=(3000, arms + 1, seeds))
    side = np.where(np.arange(arms + 1) == 1, 0.5, -0.5)[:, None]
    successes = np.random.default_rng(2).binomial(100, 0.5 + side * points / 100 + 0.05 * noise) / 100
    for found in (paired(noise + side * deviations, None), paired(successes, 100)):
        assert 0.77 < (found.difference > found.margin)[:, 0].mean() < 0.86


def test_one_seed_can_detect_nothing():
    assert "can detect no effect" in smallest_effect(1, 3, 100)
