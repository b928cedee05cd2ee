"""The named mixtures, with the weights that the Octo and OpenVLA projects publish."""

from octojax.data.oxe.catalogue import DATASETS

_RT_X = {
    "fractal20220817_data": 0.54087122203,
    "kuka": 0.8341046294,
    "bridge_dataset": 1.0,
    "taco_play": 2.0,
    "jaco_play": 2.0,
    "berkeley_cable_routing": 3.0,
    "roboturk": 1.0,
    "nyu_door_opening_surprising_effectiveness": 5.0,
    "viola": 2.0,
    "berkeley_autolab_ur5": 1.0,
    "toto": 1.0,
}

_MAGIC_SOUP = _RT_X | {
    "jaco_play": 1.0,
    "berkeley_cable_routing": 1.0,
    "roboturk": 2.0,
    "nyu_door_opening_surprising_effectiveness": 1.0,
    "berkeley_autolab_ur5": 2.0,
    "language_table": 0.1,
    "stanford_hydra_dataset_converted_externally_to_rlds": 2.0,
    "austin_buds_dataset_converted_externally_to_rlds": 1.0,
    "nyu_franka_play_dataset_converted_externally_to_rlds": 3.0,
    "furniture_bench_dataset_converted_externally_to_rlds": 0.1,
    "ucsd_kitchen_dataset_converted_externally_to_rlds": 2.0,
    "austin_sailor_dataset_converted_externally_to_rlds": 1.0,
    "austin_sirius_dataset_converted_externally_to_rlds": 1.0,
    "bc_z": 0.2,
    "dlr_edan_shared_control_converted_externally_to_rlds": 1.0,
    "iamlab_cmu_pickup_insert_converted_externally_to_rlds": 1.0,
    "utaustin_mutex": 1.0,
    "berkeley_fanuc_manipulation": 2.0,
    "cmu_stretch": 1.0,
}


def _without(mixture: dict[str, float], left_out: str) -> dict[str, float]:
    return {name: multiplier for name, multiplier in mixture.items() if name != left_out}


MIXTURES: dict[str, dict[str, float]] = {
    "rt-x": _RT_X,
    "magic-soup": _MAGIC_SOUP,
    "openvla": _without(_MAGIC_SOUP, "nyu_door_opening_surprising_effectiveness")
    | {"fmb": 1.0, "dobbe": 0.2, "droid": 0.06},
    # `bridge` is an earlier release of the recordings in `bridge_dataset`.
    "everything": _without(dict.fromkeys(DATASETS, 1.0), "bridge"),
}
"""Each dataset's multiplier on its number of training steps."""
