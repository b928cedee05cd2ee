import csv
import html
import json
import re
import subprocess
import sys

import pytest
from rich.console import Console

from octojax.ablate import report
from octojax.ablate.outcome import Arm, Findings
from octojax.errors import OctojaxError
from tests.ablate.findings import failing, findings


def leave_out(good="good", bad="bad"):
    values = {
        "all": {good: [1, 1.01, 0.99], bad: [2, 2.01, 2]},
        f"{good} out": {good: [2, 2.02, 1.99], bad: [2.01, 2, 2]},
        f"{bad} out": {good: [0.7, 0.71, 0.7], bad: [3, 3.02, 3]},
    }
    samples = dict(zip(values, [{good: 30, bad: 10}, {bad: 40}, {good: 40}], strict=True))
    return findings(
        values,
        arms=[Arm(name=f"{name} out", without=(name,), changes={name: [name]}) for name in (good, bad)],
        samples=samples,
        epochs={arm: {name: count / 20 for name, count in drawn.items()} for arm, drawn in samples.items()},
        curves={arm: {f"loss/{good}": [(step, 1 / step) for step in range(1, 200)]} for arm in values},
    )


def page(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def words(folder):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page(folder))).split())


def sheet(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC))


def test_a_harmful_source_is_named_and_every_file_agrees(tmp_path):
    found = leave_out()
    analysis = report.write(found, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"report.html", "report.json", "runs.csv", "differences.csv"}
    text = words(tmp_path)
    assert "Dropping bad makes the others better. Error over 1 of 2 targets is better" in text
    assert "Dropping good" not in text
    assert "Dropped overall good bad good +0% ? +100% +0% ? bad -30% -30% +50%" in text
    assert re.findall(r'<td class="(\w+)"', page(tmp_path))[3:6] == ["better", "better", "worse"]
    assert "75.0% 1.5 epochs 25.0% 0.5 epochs" in text
    assert "log scale steps 0 to 199" in text
    assert page(tmp_path).count('class="seed"') == 3 * len(analysis.differences)

    stored = json.loads((tmp_path / "report.json").read_text())
    assert stored == json.loads(json.dumps(analysis.to_json()))
    assert Findings.parse(stored["findings"], "report.json") == found
    for line, row in zip(sheet(tmp_path / "differences.csv"), analysis.differences, strict=True):
        assert (line["difference"], line["low"], line["high"]) == (row.difference, *row.interval)
        assert (line["target"], line["verdict"]) == (row.target or "overall", row.verdict)
    errors = [line["value"] for line in sheet(tmp_path / "runs.csv") if line["kind"] == "error"]
    assert errors == [measure.value for run in found.outcomes for measure in run.measures]


@pytest.mark.parametrize("name", ['=1+1"><script>x</script>', "+a $x$ {{ 1 }}", "-é[/bold]\x1b[2J", " @a,\n=b"])
def test_names_stay_text(name, tmp_path):
    found = failing(leave_out(bad=name), ("good out", 0)).model_copy(update={"title": name, "notes": (name,)})
    analysis = report.write(found, tmp_path)
    assert f"<h1>{name}</h1>" in html.unescape(page(tmp_path))
    assert not re.search("<script|src=|https?:", page(tmp_path))
    for file in ("runs.csv", "differences.csv"):
        cells = [cell for line in sheet(tmp_path / file) for cell in line.values() if isinstance(cell, str)]
        assert any(cell.startswith("'" + name[:2]) for cell in cells)
        assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)
    console = Console(width=200)
    with console.capture() as captured:
        console.print(analysis.table())
    assert repr(name)[1:-1] in captured.get()
    assert "'good out' did not finish with seed 0: Out of memory." in captured.get()


@pytest.mark.parametrize(
    ("base", "other", "lost", "said"),
    [
        ([0.4, 0.5, 0.45], [0.5, 0.42, 0.46], [], "Inconclusive on every measure: 'other'"),
        ([0, 0, 0], [0, 0, 0], [], "Inconclusive on every measure: 'other'"),
        ([0, 0, 0], [1, 1, 1], [], "Success on a is better, at 100.0% against 0.0%"),
        ([0.1], [0.9], [], "No verdict on 'other'"),
        ([0.1], [0.9], [("base", 0)], "Nothing can be compared yet"),
        ([0.1], [0.9], [("base", 0), ("other", 0)], "'other' did not finish with seed 0: Out of memory."),
    ],
)
def test_studies_that_show_little_or_everything(base, other, lost, said, tmp_path):
    found = findings({"base": {"a": base}, "other": {"a": other}}, "success", 50, [Arm(name="other", only=("x",))])
    report.write(failing(found, *lost), tmp_path)
    assert said in words(tmp_path)
    assert ("Success with a source alone" in words(tmp_path)) == (not lost)
    assert sum(line["failure"] == "Out of memory." for line in sheet(tmp_path / "runs.csv")) == len(lost)


def test_a_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OctojaxError, match="Cannot write the report in"):
        report.write(leave_out(), tmp_path / "file")


def test_a_report_needs_no_jax():
    subprocess.run(
        [sys.executable, "-c", "import sys, octojax.ablate.report; sys.exit('jax' in sys.modules)"], check=True
    )
