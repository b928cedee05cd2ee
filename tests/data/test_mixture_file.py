import json
import shutil

import pytest
import yaml
from typer.testing import CliRunner

from octojax.cli.main import app
from octojax.data import mixture_file
from octojax.data.mixture import Mixture
from octojax.data.mixture_file import Listed
from octojax.errors import OctojaxError
from octojax.recipes.finetune import finetuning
from tests.support import COUNTER, mixture, write_counter


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Written in one folder, and then moved with its data."""
    first = tmp_path_factory.mktemp("first") / "project"
    a, b, _ = (write_counter(first / name, (5,) * n, name) for name, n in {"a": 2, "b": 4, "c": 6}.items())
    (first / "robot.yaml").write_text(yaml.safe_dump(COUNTER | {"name": "own"}))
    (first / "mixes").mkdir()
    sources = [
        Listed(path=str(a), weight=3, name="yes: #1"),
        Listed(path=str(b), weight=1, robot=str(first / "robot.yaml")),
    ]
    mixture_file.write(first / "mixes/m.yaml", sources)
    return shutil.move(first, tmp_path_factory.mktemp("moved"))


def shares(found):
    return pytest.approx(dict(zip(found.names, found.shares, strict=True)))


def test_a_file_gives_shares_names_and_robots(root):
    found = mixture(f"{root}/mixes/m.yaml")
    assert shares(found) == {"yes: #1": 0.75, "b": 0.25}
    assert [source.spec.name for source in found.sources] == ["a", "own"]


def test_a_file_mixes_with_other_data(root):
    file, c = f"{root}/mixes/m.yaml", f"{root}/c"
    assert shares(mixture([file, c])) == {"yes: #1": 0.375, "b": 0.125, "c": 0.5}
    assert shares(mixture([f"{file}=0.8", f"{c}=0.2"])) == {"yes: #1": 0.6, "b": 0.2, "c": 0.2}
    assert shares(mixture({"path": file, "without": ["yes: #1"]})) == {"b": 1}
    with pytest.raises(OctojaxError, match="temperature does nothing"):
        mixture(file, temperature=2)


def test_commands_take_a_file_and_their_robot_is_for_all_of_it(root):
    file = f"{root}/mixes/m.yaml"
    result = CliRunner().invoke(app, ["data", "mix", file, "--json"])
    assert [source["share"] for source in json.loads(result.stdout)["sources"]] == [0.75, 0.25]
    assert {source.spec.name for source in mixture({"path": file, "robot": f"{root}/robot.yaml"}).sources} == {"own"}


def test_a_file_can_be_co_trained(root, run):
    config = finetuning(run, f"{root}/c", f"{root}/mixes/m.yaml=0.4")
    assert shares(Mixture(config.data)) == {"c": 0.6, "yes: #1": 0.3, "b": 0.1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a mixture file"),
        ("name: arm", "is not a mixture file"),
        ("sources: []", "at least 1 item"),
        ("format_version: 2\nsources: [{path: a, weight: 1}]", "line 1: format_version"),
        ("sources:\n- {path: a, wieght: 1}", "line 2: .*Did you mean 'weight'"),
        ("sources:\n- {path: a, weight: 0}", "line 2: .*greater than 0"),
        ("sources:\n- {path: a}", "line 2: sources.0.weight"),
        ("sources:\n- {path: a, weight: 1}", "line 2: There is no dataset at"),
        ("sources:\n- {path: ROOT, weight: 1}", "line 2: .*holds 3 datasets"),
    ],
)
def test_a_bad_file_is_explained(root, tmp_path, text, message):
    (file := tmp_path / "bad.yaml").write_text(text.replace("ROOT", str(root)))
    with pytest.raises(OctojaxError, match=f"bad.yaml.*{message}"):
        mixture(file)
