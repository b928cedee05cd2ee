import re
from functools import partial

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import octojax
from octojax.checkpoint.store import Checkpoint
from octojax.codecs.text import pretrained_file
from octojax.models.config.act import ActConfig
from octojax.models.resnet import ResNet
from octojax.nn.towers import imagenet_colours
from octojax.nn.weights import Blueprint
from octojax.training.metrics import read_metrics

TO_TRANSFORMERS = {
    r"^conv1": "embedder.embedder.convolution",
    r"^bn1": "embedder.embedder.normalization",
    r"^layer(\d)": lambda match: f"encoder.stages.{int(match[1]) - 1}.layers",
    r"conv(\d)": lambda match: f"layer.{int(match[1]) - 1}.convolution",
    r"bn(\d)": lambda match: f"layer.{int(match[1]) - 1}.normalization",
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
}


@pytest.mark.hub
@pytest.mark.slow
def test_imagenet_weights_give_pytorchs_features():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    config, state = ActConfig().backbone, {}
    for name, x in load_file(pretrained_file(config.pretrained, "model.safetensors")).items():
        for pattern, replacement in TO_TRANSFORMERS.items():
            name = re.sub(pattern, replacement, name)
        state |= {} if name.startswith("fc.") else {name: torch.from_numpy(x)}
    sizes = transformers.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=list(config.channels))
    (theirs := transformers.ResNetModel(sizes).eval()).load_state_dict(state)

    frames = np.random.default_rng(0).integers(256, size=(2, 150, 200, 3), dtype=np.uint8)
    wanted = theirs(torch.from_numpy(imagenet_colours(frames).astype("f")).permute(0, 3, 1, 2)).last_hidden_state
    blueprint = Blueprint(lambda rngs: ResNet(config, dtype=np.float32, rngs=rngs))
    found = jax.jit(lambda weights: blueprint.bind(weights)(frames))(blueprint.towers(blueprint.shapes))
    assert found.max() > 1
    np.testing.assert_allclose(found, wanted.permute(0, 2, 3, 1).detach(), rtol=0, atol=1e-4)


def small_resnet(folder, channels):
    rng, shapes = np.random.default_rng(0), {"conv1.weight": (channels, 3, 7, 7)}
    shapes |= {f"layer1.0.conv{n}.weight": (channels, channels, 3, 3) for n in (1, 2)}
    for norm in ("bn1", "layer1.0.bn1", "layer1.0.bn2"):
        shapes |= {f"{norm}.{part}": channels for part in ("weight", "bias", "running_mean", "running_var")}
    folder.mkdir()
    save_file(
        weights := {name: rng.uniform(0.1, 0.2, s).astype("f") for name, s in shapes.items()},
        folder / "model.safetensors",
    )
    return weights


def train(recordings, out, pretrained):
    backbone = {"channels": [4], "blocks": 1, "pretrained": str(pretrained)}
    settings = {"model.backbone": backbone, "steps": 2, "batch_size": 2, "data.validation_share": 0}
    return partial(octojax.train, "act-tiny", recordings["scara"], out=out, overrides=settings)


@pytest.mark.slow
def test_a_run_starts_from_the_tower_and_keeps_its_statistics(recordings, tmp_path):
    stored = small_resnet(tmp_path / "resnet", 4)
    run = train(recordings, tmp_path / "run", tmp_path / "resnet")
    weights = (checkpoint := Checkpoint.find(run())).weights()
    [line] = read_metrics(tmp_path / "run")
    assert line["term/action"] + line["term/kl"] == pytest.approx(line["loss"])
    assert str(tmp_path) not in checkpoint.description.model_dump_json()
    assert checkpoint.description.provenance.origin.startswith("the backbone resnet,")
    np.testing.assert_array_equal(weights["backbone/norm/variance"], stored["bn1.running_var"])
    moved = np.abs(weights["backbone/stem/kernel"] - stored["conv1.weight"].transpose(2, 3, 1, 0)).max()
    assert 0 < moved < 1e-3
    (tmp_path / "resnet/model.safetensors").unlink()
    run()  # a run that has begun no longer needs them


def test_weights_of_another_size_are_refused_before_the_folder_is_made(recordings, tmp_path):
    small_resnet(tmp_path / "resnet", 8)
    with pytest.raises(octojax.OctojaxError, match=r"does not fit this ResNet: its norm/bias is \(8,\), and should be"):
        train(recordings, tmp_path / "run", tmp_path / "resnet")()
    assert not (tmp_path / "run").exists()
