import os
import subprocess
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
from matplotlib import cbook
from PIL import Image

from octojax.codecs.text import pretrained_file
from octojax.models.config.rt1 import EfficientNetConfig
from octojax.models.efficientnet import EfficientNet
from octojax.nn.stacking import Stacking
from octojax.nn.towers import imagenet_colours
from octojax.nn.weights import Blueprint

PYTHON = os.environ.get("OCTOJAX_TIMM_PYTHON")


@pytest.mark.hub
@pytest.mark.slow
@pytest.mark.skipif(not PYTHON, reason="OCTOJAX_TIMM_PYTHON does not name an interpreter with timm")
def test_imagenet_weights_give_timms_features(tmp_path):
    config, photo = EfficientNetConfig(), Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    np.save(tmp_path / "images.npy", images := imagenet_colours(np.array(photo.resize((300, 300)))[None]).astype("f"))
    script, stored = Path(__file__).with_name("timm_side.py"), pretrained_file(config.pretrained, "model.safetensors")
    subprocess.run([PYTHON, script, stored, tmp_path], check=True)

    blueprint = Blueprint(lambda rngs: EfficientNet(config, 4, dtype=np.float32, rngs=rngs))
    weights = {name: np.zeros(x.shape, "f") for name, x in blueprint.shapes.items() if "film" in name}
    weights |= blueprint.towers(blueprint.shapes)
    found = jax.jit(lambda weights, x: blueprint.bind(weights)(x, np.ones((1, 4), "f")))(weights, images)
    assert found.shape == (1, 10, 10, 1536)
    assert found.max() > 1
    np.testing.assert_allclose(found, np.load(tmp_path / "features.npy"), rtol=0, atol=1e-4)


@pytest.mark.slow
def test_film_starts_as_the_identity_and_a_loop_skips_the_same_blocks():
    stages = [{"channels": 4, "blocks": 3, "expansion": 2}]
    config = EfficientNetConfig(stem=4, stages=stages, features=4, stochastic_depth=0.9)
    blueprint = Blueprint(lambda rngs: EfficientNet(config, 2, dtype=np.float32, rngs=rngs))
    weights, keys = jax.jit(blueprint.initialize)(jax.random.key(0)), jax.random.split(jax.random.key(1), 32)
    images = np.random.default_rng(0).standard_normal((1, 6, 6, 3), "f").repeat(32, axis=0)

    @partial(jax.jit, static_argnums=0)
    def features(stacking, condition):
        (model := blueprint.bind(weights)).stacking = stacking
        return model(images, condition, keys)

    plain = features(Stacking(), np.zeros((32, 2), "f"))
    assert len(np.unique(plain.sum((1, 2, 3)).round(3))) == 4  # the first block always runs, and two may not
    np.testing.assert_allclose(features(Stacking(True, "layers"), np.ones((32, 2), "f")), plain, atol=1e-5)
