import json

import pytest
from PIL import Image

from tests.support import cli


def test_recipes():
    assert {"octo-tiny", "octo-small", "octo-base"} <= {r["name"] for r in json.loads(cli("recipes", "--json").stdout)}


def test_inspect(recordings):
    assert json.loads(cli("data", "inspect", recordings["duo"], "--json").stdout)["episodes"] == 24
    assert "observation/image" in cli("data", "inspect", recordings["duo"]).stdout


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--set", "optimiser.ema=0.9"], "Did you mean 'optimizer'"),
        (["--set", "steps"], "key=value"),
        (["--data", "nowhere"], "no dataset at"),
        (["--robot", "tabletop_dou"], "Did you mean 'tabletop_duo'"),
        (["--batch-size", 5, "--set", "accumulation=2"], "must be a multiple"),
    ],
)
def test_a_mistake_gives_a_few_lines_and_makes_no_folder(recordings, tmp_path, extra, message):
    result = cli("train", "octo-tiny", "--data", recordings["gantry"], "--out", tmp_path / "run", *extra)
    assert result.returncode == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) < 6
    assert not (tmp_path / "run").exists()


def test_the_demo_leaves_a_table_curves_and_a_film(tmp_path):
    result = cli("demo", "--out", tmp_path, "--steps", 3, "--episodes", 9, "--scenes", 2, "--json")
    rates = json.loads(result.stdout)
    assert (rates["place"]["duo"]["trials"], rates["all"]["all"]["trials"]) == (2, 18)
    assert "| push" in (tmp_path / "success.md").read_text()
    assert Image.open(tmp_path / "rollouts.gif").n_frames > 5
    assert Image.open(tmp_path / "curves.png").size == (840, 480)


def test_check_passes_sound_data_and_fails_the_bridge_sample(recordings, bridge, tmp_path):
    sound = cli("data", "check", recordings["duo"], recordings["gantry"], "--json")
    assert (sound.returncode, json.loads(sound.stdout)["warnings"]) == (0, 0)
    faulty = cli("data", "check", bridge, "--html", tmp_path / "report.html")
    assert (faulty.returncode, "[shared-episodes]" in faulty.stdout) == (1, True)
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text()
