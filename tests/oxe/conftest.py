import json

import pytest

from octojax.data.oxe import MIXTURES, registry_name


@pytest.fixture(scope="session")
def published(real_data):
    """Action statistics by our name for each dataset, in seven columns: position, rotation and gripper."""
    statistics = json.loads((real_data / "statistics/oxe_action_statistics.json").read_text())
    return {registry_name(name): entry["action"] for name, entry in statistics.items()}


@pytest.fixture(scope="session")
def miniatures(real_data, published, tmp_path_factory):
    pytest.importorskip("tensorflow")
    from tests.oxe.miniatures import Miniatures

    return Miniatures(tmp_path_factory.mktemp("oxe"), real_data, published)


@pytest.fixture(scope="session")
def soup(miniatures):
    """A data root that holds all of the magic soup."""
    for name in MIXTURES["magic-soup"]:
        miniatures[name]
    return miniatures.root
