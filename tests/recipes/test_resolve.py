import pytest

from octojax import OctojaxError, recipes
from octojax.recipes import resolve
from octojax.recipes.catalogue import summaries
from octojax.recipes.summary import nominal_description


def counted(name):
    return nominal_description(resolve(name)).blueprint("float32").parameters


def test_published_parameter_counts():
    assert (counted("octo-small"), counted("octo-base")) == (27_042_060, 92_830_092)


@pytest.mark.slow
def test_the_listed_counts_are_the_models_own():
    assert {recipe["name"]: recipe["parameters"] for recipe in summaries()} == {
        name: counted(name) for name in recipes.RECIPES
    }


def test_overrides():
    overrides = {"model.head.steps": 4, "model.head.kind": "flow", "data.sources.1.name": "b", "optimizer.ema": "1e-1"}
    config = resolve("octo-small", ["x=2", "dir/a=b=0.5"], overrides)
    assert (config.model.head.kind, config.model.head.steps, config.optimizer.ema) == ("flow", 4, 0.1)
    assert [(s.path, s.weight, s.name) for s in config.data.sources] == [("x", (2,), None), ("dir/a=b", (0.5,), "b")]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"optimizer.learning_rte": 1}, "optimizer: unknown key 'learning_rte'. Did you mean 'learning_rate'"),
        ({"modle.width": 1}, "Did you mean 'model'"),
        ({"steps.x": 1}, "no key 'steps.x'"),
        ({"data.sources.3.name": "a"}, "no key"),
        ({"steps": 0}, "steps: .*greater than 0"),
        ({"model.head.kind": "difusion"}, "'diffusion', 'flow'"),
        ({"model.heads": 5}, "multiple of heads"),
        ({"optimizer.learning_rate": float("nan")}, "finite"),
    ],
)
def test_bad_overrides(overrides, message):
    with pytest.raises(OctojaxError, match=message):
        resolve("octo-tiny", overrides=overrides)


def test_weights_go_on_all_sources_or_none():
    with pytest.raises(OctojaxError, match="every source a share"):
        resolve("octo-tiny", ["a=1", "b"])


def test_an_unknown_recipe():
    with pytest.raises(OctojaxError, match="Did you mean 'octo-small'"):
        recipes.get("octo-smal")


def test_experiment_files(tmp_path):
    text = "from octojax import recipes\ndef get_config():\n c = recipes.get('octo-tiny')\n c.model.{} = 3\n return c"
    (path := tmp_path / "experiment.py").write_text(text.format("depth"))
    assert resolve(path).model.depth == 3
    path.write_text(text.format("depht"))
    with pytest.raises(OctojaxError, match="Did you mean 'depth'"):
        resolve(path)
