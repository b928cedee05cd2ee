import pytest

from octojax.errors import OctojaxError
from octojax.evaluate.results import Results

CLEAN = "task,scene,success,score\ncafé door,1,1,0.5\ncafé door,2,0,0.25\npick,1,1,1.0\n"
TRIALS = [("café door", 1, True, 0.5), ("café door", 2, False, 0.25), ("pick", 1, True, 1.0)]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        path = tmp_path / "ours.csv"
        path.write_bytes(text.encode(encoding))
        return Results.read(path)

    return read


def trials(results):
    return [(trial.task, trial.seed, trial.success, trial.score) for trial in results.trials]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        GERMAN,
        "sep=;\r\n" + GERMAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        "Results,,,\n\n" + CLEAN + ",,,\nTOTAL:,,2,\nSuccess rate,,67%,\n",
        "".join(f",{line},,\n\n" for line in CLEAN.splitlines()),
        CLEAN.replace("task,scene,success", " Task  Name , SCENE_ID,Success? (1/0)").replace(
            "café door,2", "Café\xa0 Door,2.0"
        ),
        CLEAN.replace("0.25", '"0,25"').replace("0.5", "50%").replace("pick", "task,scene,success,score\npick"),
    ],
)
def test_a_sheet_reads_alike_however_it_was_saved(read, text, encoding):
    results = read(text, encoding)
    assert (results.policy, trials(results)) == ("ours", TRIALS)


@pytest.mark.parametrize(
    "words",
    [
        "1,0 0,0",
        "1.0 0.00",
        "Yes. NO",
        "y N",
        "TRUE FALSE",
        "WAHR FALSCH",
        "Success fail",
        "pass Failure",
        "✔️ ❌",
        "✓ ✗",
    ],
)
def test_outcomes_are_spelled_many_ways(read, words):
    yes, no = words.split()
    assert [trial.success for trial in read(f"task;result\nt;{yes}\nt;{no}\n").trials] == [True, False]


@pytest.mark.parametrize("task", ["öffne Tür", "拿起杯子", "возьми чашку", "pick → place ✓✓", "à"])
def test_names_in_utf8_are_kept(read, task):
    assert read(f"task,success\n{task},✅\n").trials[0].task == task


@pytest.mark.parametrize(
    "text",
    [
        "task,seen,successes,trials\nt,yes,2,3\nt,no,0,1\nTotal,,2,4",
        "task,seen,success,fails\nt,seen,2,1\nt,unseen,0,1",
    ],
)
def test_a_row_may_count_a_tasks_trials(read, text):
    found = [(trial.success, trial.seen) for trial in read(text).trials]
    assert found == [(True, True), (True, True), (False, True), (False, False)]


def test_what_is_passed_over_is_noted(read):
    results = read('trial,task,success,notes\n1,t,1,"slow,\nbut fine"\n,,,lunch\n2,t,0\nTotal,,1\n')
    assert len(results.trials) == 2
    assert results.notes == (
        "ours.csv: skipped row 3 (notes alone).",
        "ours.csv: skipped row 5 (totals).",
        "ours.csv: did not use column A ('trial'), column D ('notes').",
    )


def test_a_scene_may_be_repeated_if_the_repeats_are_numbered(read):
    assert [trial.seed for trial in read("scene,repeat,success\nLeft,1,1\nleft,2,0\n").trials] == ["left #1", "left #2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("task,success\nt,1\nt,\n", r"row 3: column B \('success'\) is blank"),
        ("task,success\nt,0.5\n", "row 2: column B.*'0.5'.*Partial credit"),
        ("task,success\nt,0,5\n", "row 2: column C has no heading"),
        ("task,success\nt,x\n", "tick to some"),
        ("task,success\nt,\x1b[2J\n", r"'\\x1b\[2J'"),
        ("task,success\nt,1\n,1\n", "row 3: column A.*is blank"),
        ("task,result,success\nt,1,1\n", "row 1: column B.*column C.*both"),
        ("task,success,successes\nt,1,1\n", "column B.*column C.*both"),
        ("task,scene,success\nt,1,1\nT,1,0\n", "row 3: row 2 has the same.*'repeat'"),
        ("task,scene,success\nt,n/a,1\n", "did not begin alike"),
        ("task,seen,success\nt,maybe,1\n", "column B.*seen or unseen"),
        ('task,score,success\nt,"1,250",1\n', "decimals or thousands"),
        ("task,score,success\nt,nan,1\n", "Write a number"),
        ("task,successes,trials\nt,1,2\nt,1,2\n", "row 3: row 2 has the same"),
        ("task,successes,trials\nt,11,10\n", "column C.*has 10, with 11"),
        ("task,successes,failures,trials\nt,1,2,4\n", "has 4, with 1 successes and 2 failures"),
        ("task,successes,trials\nt,0,0\n", "no trials"),
        ("task,successes,trials\nt,1,1.000\n", "whole number"),
        ("task,successes,trials\nt,1,99999999999\n", "over the limit"),
        ("task,trials,success\nt,1,1\nu,2,1\n", "count trials or number them"),
        ("task,success (%),trials\nt,70,200\n", "no header"),
        ("pick,success\npick,fail\n", "no header"),
        ("", "no header"),
        ("task,success\n", "no trials"),
        ('task,success,notes\nt,1,"slow\nt,0,\n', "row 2.*quotation mark"),
        ("policy,success\na,1\nb,0\n", "2 policies"),
        ("PK\x03\x04", "workbook.*CSV"),
        ("task,success\n\x81\xff,1", "not text"),
    ],
)
def test_nothing_is_guessed(read, text, message):
    with pytest.raises(OctojaxError, match=message):
        read(text, "latin-1")
