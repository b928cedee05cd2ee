import json
import os
import re
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
import yaml
from flax import nnx
from markdown_it import MarkdownIt

import octojax
from octojax import OctojaxError
from octojax.checkpoint import store
from octojax.checkpoint.store import Checkpoint
from octojax.codecs import images
from octojax.codecs.normalizer import Normalizer
from octojax.codecs.text import TextCodec
from octojax.heads.config import BinsConfig, DiffusionConfig
from octojax.nn.text_encoder import FrozenEncoder
from octojax.policy import Policy, samples
from octojax.policy.card import model_card
from octojax.policy.export import export
from octojax.policy.scenes import scenes, typical_state
from octojax.robot import load_robot
from octojax.robot.registry import builtin_robots
from octojax.robot.spec import select, to_model
from tests.support import assert_same, cli, snapshot


def variant(run, folder, head, t5=None):
    """An export of the run's robots with another head, random weights and a crop."""
    description, encoder = Checkpoint.find(run).description, t5 and FrozenEncoder.pretrained(t5)
    changes = {
        "model": description.model.model_copy(update={"head": head, "depth": 1}),
        "augmentation": dict.fromkeys(description.augmentation, images.Augmentation(crop_area=(0.8, 1))),
    }
    changes |= {"text_encoder": encoder.config, "tokenizer": TextCodec.pretrained(t5).definition} if t5 else {}
    description, rng = description.model_copy(update=changes), np.random.default_rng(0)
    weights = {
        name: rng.normal(name.endswith("scale"), np.prod(x.shape[:-1]) ** -0.5 if x.ndim > 1 else 0.1, x.shape)
        for name, x in description.blueprint("float32").shapes.items()
    }
    arrays = {"weights": {name: x.astype("f") for name, x in weights.items()}}
    with store.saving(folder / "run", keep=1) as manager:
        documents = {"description": description.model_dump(mode="json")}
        store.save(manager, 1, documents, arrays | ({"text_encoder": encoder.weights} if t5 else {}))
    export(folder / "run", folder / "out")
    shutil.rmtree(folder / "run")
    return folder / "out"


@pytest.fixture(scope="module")
def exported(run, small_t5, tmp_path_factory):
    return variant(run, tmp_path_factory.mktemp("diffusion"), DiffusionConfig(width=32, blocks=1), small_t5)


def answer(policy, **options):
    scene = next(scenes(policy.description, TextCodec(policy.description.tokenizer)))
    return policy.predict(scene.observations(policy.description)[0], scene.instruction, robot=scene.robot, **options)


def test_an_export_can_change_the_sampler_and_the_executor_but_not_the_model(exported, tmp_path):
    settings = {"model.head.sampler": "ddim", "model.head.steps": 2, "execution.execution_horizon": 3}
    description = Checkpoint.find(export(exported, tmp_path / "quick", overrides=settings)).description
    assert (description.model.head.steps, description.execution.stride) == (2, 3)
    for key, value, message in ("model.head.levels", 5, "can't change"), ("execution.execution_horizon", 9, "Lower"):
        with pytest.raises(OctojaxError, match=message):
            export(exported, tmp_path / "refused", overrides={key: value})


def test_the_command(run, tmp_path):
    out, robot = tmp_path / "new/policy", next(iter(Checkpoint.find(run).description.robots))
    result = cli("export", run, out, "--robot", robot, "--json")
    report = json.loads(result.stdout)
    assert (report["path"], report["robots"], report["provenance"]["steps"]) == (str(out), [robot], 6)
    assert list(out.parent.iterdir()) == [out]
    assert not {"training", "progress"} & {path.name for path in out.iterdir()}
    assert not [path for path, contents in snapshot(out).items() if str(tmp_path.parent).encode() in contents]
    assert_same(answer(octojax.load(out)), answer(octojax.load(run)))


def test_the_cards_code_runs_offline_from_a_moved_copy(exported, tmp_path):
    moved, empty = shutil.copytree(exported, tmp_path / "moved"), str(tmp_path / "empty")
    code = re.search(r"```python\n(.*?)\n```", (moved / "README.md").read_text(), re.S)[1] + "\nprint(len(chunk))"
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": empty, "HF_HUB_CACHE": empty, "OCTOJAX_CACHE": empty}
    other_noise = {"JAX_THREEFRY_PARTITIONABLE": "0", "JAX_DEFAULT_PRNG_IMPL": "rbg"}
    environment = os.environ | offline | other_noise
    result = subprocess.run([sys.executable, "-c", code], cwd=moved, env=environment, capture_output=True, text=True)
    assert result.stdout == "4\n", result.stderr
    assert "random numbers" not in result.stderr


def test_whole_or_not_at_all(exported, tmp_path, monkeypatch):
    before = snapshot(exported)
    with pytest.raises(OctojaxError, match="never overwritten"):
        export(exported, exported)
    assert snapshot(exported) == before
    with pytest.raises(OctojaxError, match="no robot 'arm'"):
        export(exported, tmp_path / "out", "arm")
    save = store.save
    monkeypatch.setattr(store, "save", lambda *arguments: save(*arguments) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        export(exported, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_loading_compiles_once_and_uses_no_call(exported, tmp_path):
    policy = octojax.load(export(exported, tmp_path / "again"))
    assert_same(answer(policy), answer(policy, seed=0))
    assert policy._sample.func._cache_size() == 1


def shifted_decode(self, values):
    return values * np.array(self.scale) * 1.01 + np.array(self.offset)


@pytest.mark.parametrize(
    ("owner", "name", "value", "message"),
    [
        (images.Augmentation, "centre_box", lambda self: np.array([0, 0, 1.0, 1.0]), "input 'observation.images"),
        (Normalizer, "encode", lambda self, x: x.astype("f"), "input 'observation.state'"),
        (Normalizer, "decode", shifted_decode, "now gives .* another"),
        (nnx, "relu", nnx.gelu, "input 'task.embeddings'"),
        (nnx, "swish", nnx.gelu, "sample outputs differ"),
    ],
)
def test_a_changed_default_is_refused(exported, tmp_path, monkeypatch, owner, name, value, message):
    monkeypatch.setattr(owner, name, value)
    with pytest.raises(OctojaxError, match=f"no longer behaves.*{message}"):
        octojax.load(exported)
    if name == "centre_box":
        with pytest.raises(OctojaxError, match="no longer behaves"):
            octojax.load(exported, "bfloat16")
        with pytest.raises(OctojaxError, match="no longer behaves"):
            export(exported, tmp_path / "laundered")


def test_lost_samples_are_an_error(exported, tmp_path):
    shutil.rmtree(shutil.copytree(exported, tmp_path / "copy") / "samples")
    with pytest.raises(OctojaxError, match="samples is damaged"):
        octojax.load(tmp_path / "copy")


def test_other_precision_and_rounding_raise_no_alarm(exported, monkeypatch):
    prepare = images.prepare

    def rounded_otherwise(pixels, out, *arguments, **options):
        prepare(pixels, out, *arguments, **options)
        out ^= 1

    monkeypatch.setattr(images, "prepare", rounded_otherwise)
    (weights,) = octojax.load(exported, "bfloat16")._sample.args
    assert any(x.dtype == "bfloat16" for x in weights.values())


def test_other_random_numbers_only_warn(exported, monkeypatch):
    normal = jax.random.normal
    monkeypatch.setattr(jax.random, "normal", lambda *arguments: -normal(*arguments))
    monkeypatch.setattr("octojax.heads.diffusion.normal", lambda keys, shape, draw: -normal(keys[0], shape))
    with pytest.warns(UserWarning, match="other random numbers"):
        octojax.load(exported)


def test_boundaries_raise_no_alarm(run, tmp_path, monkeypatch):
    """Every binary gripper sits on its threshold, and one bin falls the other way."""
    checkpoint = Checkpoint.find(variant(run, tmp_path, BinsConfig(width=32, blocks=1)))
    policy = octojax.load(checkpoint.path)
    sample, nudge = policy._sample, np.zeros((1, 4, policy.description.layout.action_width))
    nudge[0, 0, np.flatnonzero(next(iter(policy.robots.values())).action.mask)[0]] = 3
    nudges = iter([nudge])
    policy._sample = lambda *arguments: sample(*arguments) + next(nudges, 0)
    samples.verify(policy, checkpoint)
    with monkeypatch.context() as patch, pytest.raises(OctojaxError, match="sample outputs differ"):  # noqa: PT012
        patch.setattr(nnx, "swish", nnx.relu)
        octojax.load(checkpoint.path)

    body = next(iter(policy.robots.values()))
    name, part = next((name, part) for name, part in body.spec.action.items() if part.kind == "gripper")
    spec = body.spec.model_copy(update={"action": body.spec.action | {name: part.model_copy(update={"binary": True})}})
    description = policy.description.model_copy(update={"robots": {"arm": body.model_copy(update={"spec": spec})}})
    policy = Policy(description, checkpoint.weights())
    policy._sample = lambda *_: np.full(nudge.shape, 1e-6)
    (recorded, arrays), before = samples.record(policy), answer(policy)
    checkpoint.json, checkpoint.arrays = lambda _: recorded.model_dump(), lambda _: arrays
    policy._sample = lambda *_: np.full(nudge.shape, -1e-6)
    assert np.abs(answer(policy) - before).max() == abs(part.open - part.closed)
    samples.verify(policy, checkpoint)


def test_every_built_in_robot_has_a_valid_sample_state_and_card(exported):
    description = Checkpoint.find(exported).description
    body, scene = next(iter(description.robots.values())), next(scenes(description, TextCodec(description.tokenizer)))
    unknown = body.state.model_copy(update={"statistics": body.state.statistics.of(np.empty((0, 0)))})
    for spec in map(load_robot, builtin_robots()):
        other = body.model_copy(
            update={"spec": spec, "state_fields": {}, "state": unknown, "cameras": {}, "depths": {}}
        )
        fields = {field: np.array(values) for field, values in typical_state(other).items()}
        assert not spec.state or np.isfinite(to_model(spec.state, select(spec.state, fields))).all()
        card = model_card("", description.model_copy(update={"robots": {scene.robot: other}}), 1, scene)
        assert all(f"| {name} |" in card for name in spec.action)


def test_users_text_stays_text(exported):
    text = "a|b <img src=x> [c](http://d.e) *f* _g_ `h`\n```\n# i\n---\n&amp;"
    description = Checkpoint.find(exported).description
    robots, provenance = {text: next(iter(description.robots.values()))}, {"origin": text, "notes": (text, "- j")}
    provenance = description.provenance.model_copy(update=provenance)
    description = description.model_copy(update={"robots": robots, "provenance": provenance})
    scene = next(scenes(description, TextCodec(description.tokenizer))).model_copy(update={"instruction": text})
    _, front, body = model_card(text, description, 1, scene).split("---\n", 2)
    assert yaml.safe_load(front)["pipeline_tag"] == "robotics"
    blocks = MarkdownIt().enable("table").parse(body)
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} == {"text"}
    assert sum(" ".join(text.split()) in token.content for token in inline) == 4
    assert not [block for block in blocks if "list" in block.type]
    (code,) = [block.content for block in blocks if block.type == "fence"]
    assert code.count(repr(text)) == 2
