import json
from pathlib import Path

import pytest
from scipy import stats
from typer.testing import CliRunner

from octojax.cli.main import app
from octojax.errors import OctojaxError
from octojax.evaluate.comparison import compare
from octojax.evaluate.results import Results, Trial
from tests.support import cli

DOCS = Path(__file__).parents[2] / "docs"


def runs(task, successes, trials, first_seed=None, **fields):
    seeds = [None] * trials if first_seed is None else range(first_seed, first_seed + trials)
    return [Trial(task=task, seed=seed, success=i < successes, **fields) for i, seed in enumerate(seeds)]


def compared(a, b):
    return json.loads(
        json.dumps(compare(Results(policy="a", trials=a), Results(policy="b", trials=b)).to_json(), allow_nan=False)
    )


def run(*arguments):
    return CliRunner().invoke(app, ["compare", *map(str, arguments)], catch_exceptions=False).stdout


def test_trials_are_paired_by_task_and_seed_in_any_order():
    other = [trial.model_copy(update={"seed": str(trial.seed)}) for trial in runs("Pick ", 18, 20, 0)[::-1]]
    row = compared(runs("pick", 10, 20, 0), other)["tasks"]["pick"]
    assert [row[key] for key in ("test", "pairs", "only_a", "only_b", "verdict")] == ["McNemar", 20, 0, 8, "B better"]
    assert (row["difference"], row["p"], row["trials_needed"]) == (-0.4, pytest.approx(2 / 2**8), None)


def test_an_inconclusive_row_says_what_would_settle_it():
    row = compared(runs("t", 70, 100), runs("t", 80, 100))["overall"]
    assert (row["verdict"], row["trials_needed"], row["detectable"]) == ("inconclusive", 294, None)


@pytest.mark.parametrize(
    ("successes", "trials", "seed", "gap"), [(0, 100, 0, 0.087), (50, 100, None, 0.196), (1, 1, 0, None)]
)
def test_equal_rates_give_the_least_gap_that_would_have_shown(successes, trials, seed, gap):
    row = compared(*[runs("t", successes, trials, seed)] * 2)["overall"]
    assert (row["p"], row["trials_needed"], row["detectable"]) == (1, None, pytest.approx(gap, abs=0.01))


def test_an_interval_reaches_zero_when_the_correction_takes_the_verdict_away():
    a, b = runs("t", 16, 20, 0), runs("t", 10, 20, 0)
    alone = compared(a, b)["tasks"]["t"]
    among = compared(a + runs("u", 5, 9), b + runs("u", 5, 9))["tasks"]["t"]
    assert (alone["verdict"], among["verdict"], among["corrected_p"]) == ("A better", "inconclusive", 2 * alone["p"])
    assert alone["interval"][0] > among["interval"][0] == 0
    assert among["trials_needed"] > 20


def test_unequal_trial_counts_give_no_simpsons_paradox(tmp_path):
    a, b = runs("easy", 39, 40) + runs("hard", 120, 400), runs("easy", 320, 400) + runs("hard", 4, 40)
    row = compared(a, b)["overall"]
    assert row["a"]["rate"] < row["b"]["rate"]
    assert (row["verdict"], row["difference"]) == ("A better", pytest.approx(0.1875))
    text = run(Results(policy="a", trials=a).save(tmp_path / "a"), Results(policy="b", trials=b).save(tmp_path / "b"))
    assert "64%* of 440" in text
    assert "45%* of 440" in text


def test_what_is_not_paired_is_said():
    a = runs("partly", 5, 10, 0) + runs("longer", 5, 10, 0) + runs("apart", 1, 3, 0) + runs("own", 1, 2)
    found = compared(a, runs("partly", 5, 10, 4) + runs("longer", 3, 6, 0) + runs("apart", 1, 3, 50))
    assert [(row["pairs"], row["a"]["trials"]) for row in found["tasks"].values()] == [(6, 10), (6, 6), (0, 3)]
    assert found["overall"]["a"]["trials"] == 19
    for note, part in zip(
        found["notes"], ["only A ran them: own at 1/2", "partly (6 pairs)", "longer (4)", "apart"], strict=True
    ):
        assert part in note


@pytest.mark.parametrize("seeds", [(0, 100), (None, None)])
def test_seen_and_unseen_are_compared_apart(seeds):
    a = (
        runs("t", 20, 20, seeds[0], seen=True)
        + runs("t", 5, 20, seeds[1], seen=False)
        + runs("u", 1, 2, seeds[0], seen=True)
    )
    b = (
        runs("t", 5, 20, seeds[0], seen=True)
        + runs("t", 20, 20, seeds[1], seen=False)
        + runs("u", 1, 2, seeds[0], seen=False)
    )
    verdicts = {label: row["verdict"] for label, row in compared(a, b)["groups"].items()}
    assert verdicts == {"seen": "A better", "unseen": "B better", "seen by A only": "inconclusive"}


def test_scores_get_the_paired_t_test():
    def scored(scores):
        return [Trial(task="push", seed=i, success=False, score=score) for i, score in enumerate(scores)]

    a, b = [0.9, 0.5, 0.7, 0.8, 0.3, 0.6, 0.9, 0.4, 0.8], [0.7, 0.55, 0.5, 0.7, 0.1, 0.62, 0.6, 0.3, 0.7]
    score, wanted = compared(scored(a), scored(b))["overall"]["score"], stats.ttest_rel(a, b)
    assert [score["p"], *score["interval"]] == pytest.approx([wanted.pvalue, *wanted.confidence_interval()])
    assert score["verdict"] == "A better"
    for few in (1, 3):
        assert compared(scored([1] * few), scored([0.5] * few))["overall"]["score"]["verdict"] == "inconclusive"
    assert "in pairs only" in compared(*[runs("t", 1, 2, score=0.5)] * 2)["notes"][-1]


def test_worlds_must_agree_and_execution_is_shown():
    def results(robot, horizon):
        world = {"arguments": {"robot": robot}}
        return Results(policy="p", world=world, execution={"horizon": horizon}, trials=runs("t", 1, 2, 0))

    assert "horizon is 4 for A and 8 for B" in compare(results("arm", 4), results("arm", 8)).notes[0]
    with pytest.raises(OctojaxError, match=r"different worlds: arguments\.robot is 'arm' for A and 'gantry' for B"):
        compare(results("arm", 4), results("gantry", 4))


def test_copies_and_results_with_no_task_in_common_are_refused():
    with pytest.raises(OctojaxError, match="'b' has two trials of 't' with the seed 0"):
        compared(runs("t", 1, 2, 0), runs("t", 1, 2, 0) * 2)
    with pytest.raises(OctojaxError, match=r"A has: t\. B has: u"):
        compared(runs("t", 1, 2), runs("u", 1, 2))


def test_two_of_a_sheets_policies_are_chosen_and_names_stay_text(tmp_path):
    sheet = tmp_path / "trials.csv"
    sheet.write_text(
        "policy,task,scene,success,score\n" + "".join(f"{p},[/red]\x1b[2J,1,1,0.5\n" for p in ("x", "y", "z\a"))
    )
    with pytest.raises(OctojaxError, match=r"not 3.*--policy"):
        run(sheet)
    with pytest.raises(OctojaxError, match="No policy is called 'w'"):
        run(sheet, "--policy", "w", "--policy", "x")
    text = run(sheet, "--policy", "z\a", "--policy", "X")
    assert text.startswith("A: z\\x07\nB: x\n")
    assert text.count("[/red]\\x1b[2J") == 2


def test_the_example_prints_what_the_manual_shows():
    assert (
        run(DOCS / "trials.csv").split()
        == (DOCS / "comparing.md").read_text().split("```text")[1].split("```")[0].split()
    )


def test_the_command_prints_json_alone_and_needs_no_jax():
    done = cli("compare", DOCS / "trials.csv", "--json", PYTHONPROFILEIMPORTTIME="1")
    assert json.loads(done.stdout)["overall"]["pairs"] == 36
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert imported & {"jax", "scipy.stats", "numpy"} == {"numpy"}
