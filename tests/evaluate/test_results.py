import json

import pytest
from scipy import stats

from octojax.console import stdout
from octojax.errors import OctojaxError
from octojax.evaluate import results
from octojax.evaluate.results import Results, Trial

ODD = "[red]push\x1b[2J :smile:"
RESULTS = Results(
    policy="tiny",
    world={"id": "world", "arguments": {"robot": "arm"}},
    trials=[Trial(task="pick", seed=i, success=i < 7, seen=i < 6, score=i / 10, roughness=0.5) for i in range(10)]
    + [Trial(task=ODD, seed=str(i), success=i < 1) for i in range(4)],
)


def test_saved_results_come_back_from_the_folder_or_the_file(tmp_path):
    path = RESULTS.save(tmp_path / "new")
    assert Results.read(path) == Results.read(path.parent) == RESULTS
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format_version": 2, "other": 1}', "format version 2.*Upgrade"),
        ("[1]", "no format_version"),
        ('{"format_version": 1, "pol', "cannot be read"),
        ('{"format_version": 1, "policy": "a", "trials": []}', "trials"),
        ('{"format_version": 1, "policy": "a", "trials": [{"task": "t"}]}', "trials.0.success"),
        (" " * 101, "over the limit"),
        (None, "Cannot read.*results.json"),
    ],
)
def test_other_files_are_refused(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(results, "MAX_JSON_BYTES", 100)
    if text:
        (tmp_path / "results.json").write_text(text)
    with pytest.raises(OctojaxError, match=message):
        Results.read(tmp_path)


def test_the_summary_keeps_seen_and_unseen_apart():
    summary = json.loads(json.dumps(RESULTS.summary()))
    pick, overall = summary["tasks"]["pick"], summary["overall"]
    parts = [pick, pick["seen"], pick["unseen"], overall, overall["seen"], overall["unknown"]]
    assert [(part["successes"], part["trials"]) for part in parts] == [(7, 10), (6, 6), (1, 4), (8, 14), (6, 6), (1, 4)]
    assert summary["tasks"][ODD].keys() == {"successes", "trials", "rate", "interval"}
    wanted = stats.ttest_1samp([0.6, 0.7, 0.8, 0.9], 0).confidence_interval()
    assert pick["unseen"]["score"] == {"mean": 0.75, "count": 4, "interval": pytest.approx(list(wanted))}


def test_the_table_shows_intervals_and_names_as_text(capsys):
    stdout.print(RESULTS.table())
    text = capsys.readouterr().out
    for part in ("70.0%", "7/10 (39.7%-89.2%)", "unseen", "8/14", "0.45 (0.233 to 0.667)", r"[red]push\x1b[2J :smile:"):
        assert part in text
