"""The known faults of the published datasets are repaired exactly once."""

import numpy as np
import pytest

from octojax import OctojaxError
from octojax.data.loader import Loader
from octojax.data.oxe import registry_name
from tests.support import mixture

SWAPPED = {
    registry_name("stanford_hydra"): {"primary", "wrist"},
    "utaustin_mutex": {"primary", "wrist"},
    "berkeley_fanuc_manipulation": {"primary", "wrist"},
    "berkeley_autolab_ur5": {"wrist"},
}


def flipped(folder, **settings):
    """The cameras whose channels reach the model in the reverse of their stored order."""
    images = Loader(mixture([folder], **settings), 2, seed=0, augment=False)[0].observation.images
    assert images.keys() == {"primary", "wrist"}
    return {name for name, pixels in images.items() if pixels[..., 2].mean() > pixels[..., 0].mean()}


@pytest.mark.parametrize("name", SWAPPED)
def test_a_raw_copy_is_flipped(miniatures, name):
    assert flipped(miniatures[name]) == SWAPPED[name]
    assert not flipped(miniatures[name], repaired={name: True})


@pytest.mark.parametrize("name", SWAPPED)
def test_a_copy_from_rlds_dataset_mod_is_not(miniatures, name, tmp_path):
    folder = miniatures.write(tmp_path / name / "0.1.0", name, resized=(256, 256))
    assert not flipped(folder)
    assert flipped(folder, repaired={name: False}) == SWAPPED[name]


@pytest.mark.parametrize("name", SWAPPED)
def test_any_other_copy_asks(miniatures, name, tmp_path):
    folder = miniatures.write(tmp_path / name / "0.1.0", name, resized=(224, 224))
    with pytest.raises(OctojaxError, match=f"data.repaired.{name}=true"):
        flipped(folder)
    assert not flipped(folder, repaired={name: True})
    assert flipped(folder, repaired={name: False}) == SWAPPED[name]


def test_kuka_is_weighed_by_its_successes(miniatures):
    data = [miniatures["kuka"], miniatures["fractal20220817_data"]]
    mixed = mixture(data)
    kuka = mixed.sources[0]
    assert kuka.train.episodes.tolist() == [True, False, True]
    assert mixed.stages[0].shares == pytest.approx([9 / 22, 13 / 22])

    successful = kuka.dataset.array("action/world_vector")[np.r_[0:6, 10:13]]
    np.testing.assert_allclose(kuka.statistics("action").mean[:3], successful.mean(0, dtype=np.float64), atol=1e-9)
    assert mixture(data, filter__success=False).stages[0].shares == pytest.approx([0.5, 0.5])
