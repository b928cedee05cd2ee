"""The registry by itself, and against what has been published about its datasets."""

import json
from collections import Counter

import numpy as np
import pytest

from octojax.codecs.embodiment import VectorCodec, shared_slots, slot_name
from octojax.data.oxe import DATASETS, MIXTURES, registry_name
from octojax.robot import builtin_robots, load_robot


def test_every_dataset_has_a_spec_and_no_name_is_ambiguous():
    assert set(DATASETS) == {name for name in builtin_robots() if not name.startswith(("tabletop_", "metaworld"))}
    names = Counter(alias for name, entry in DATASETS.items() for alias in (name, *entry.aliases))
    assert max((names + Counter(list(MIXTURES))).values()) == 1


@pytest.mark.parametrize(
    ("alias", "name"),
    [
        ("liber_o10", "libero_10_no_noops"),
        ("bridge_orig", "bridge_dataset"),
        ("bridge", "bridge"),
        ("furniture_bench", "furniture_bench_dataset_converted_externally_to_rlds"),
        ("berkeley_mvp", "berkeley_mvp_converted_externally_to_rlds"),
        ("bridge_v3", None),
    ],
)
def test_aliases(alias, name):
    assert registry_name(alias) == name


def test_mixtures():
    sizes = {name: len(mixture.keys() & DATASETS.keys()) for name, mixture in MIXTURES.items()}
    assert sizes == {"rt-x": 11, "magic-soup": 25, "openvla": 27, "everything": len(DATASETS) - 1}
    assert not any("bridge" in mixture for mixture in MIXTURES.values())


def test_the_magic_soup_shares_its_slots():
    specs = [load_robot(name) for name in MIXTURES["magic-soup"]]
    users = Counter(slot_name(spec.name, name, part) for spec in specs for name, part in spec.action.items())
    shared = {"position delta": 22, "rotation delta": 18, "gripper": 22}
    assert users == shared | {"position": 3, "rotation": 2, "rotation of toto": 1}


def test_other_bodies_keep_out_of_the_arms_slots():
    others = [
        "aloha_mobile",
        "berkeley_gnm_recon",
        registry_name("utokyo_saytap"),
        registry_name("utokyo_xarm_bimanual"),
    ]
    specs = [load_robot(name) for name in ("bridge_dataset", registry_name("berkeley_mvp"), *others)]
    slots = shared_slots((spec.name, spec.action) for spec in specs)
    arm, *rest = (set(VectorCodec.place(spec.name, spec.action, slots)) for spec in specs)
    assert [len(arm & columns) for columns in rest] == [1, 0, 0, 0, 0]  # a single arm's gripper is one thing


def test_every_real_schema_is_known_by_its_folder_and_its_metadata(real_data):
    infos = list(real_data.glob("schemas/*/*/dataset_info.json"))
    assert len(infos) >= 57
    for info in infos:
        assert registry_name(json.loads(info.read_text())["name"]) == info.parents[1].name


def test_rates_agree_with_a_third_party(real_data):
    rates = json.loads((real_data / "statistics/control_rates_hz.json").read_text())
    ours = {name: load_robot(name).rate_hz for name in rates.keys() & DATASETS.keys()}
    assert {name for name, rate in ours.items() if rate != rates[name]} == {"dobbe", registry_name("stanford_mask_vit")}


def test_an_axis_is_learned_if_it_ever_moves(published):
    """The statistics follow OpenVLA's layout, which fills the axes that a robot lacks with zeros."""
    disagree = set()
    for name, statistics in published.items():
        action = load_robot(name).action
        learned = np.zeros((2, 3), bool)
        for row, part in enumerate((action["position"], action.get("rotation"))):
            learned[row, (part.places if part.axes else slice(None)) if part else []] = True
        moves = (np.array(statistics["min"]) != 0) | (np.array(statistics["max"]) != 0)
        if (learned.ravel() != moves[:6]).any():
            disagree.add(name)
    # One stray value, and a yaw that has a slot of its own.
    assert disagree == {registry_name("nyu_rot"), registry_name("stanford_mask_vit")}


def test_absolute_positions_are_those_that_stay_away_from_zero(published):
    for name, statistics in published.items():
        if (position := load_robot(name).action["position"]).mode != "unknown":
            away = (np.array(statistics["q01"]) * statistics["q99"])[:3] > 0
            assert position.absolute == away.any(), name
            assert (position.unit == "mm") == (statistics["q99"][0] > 100), name
