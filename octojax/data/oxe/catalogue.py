"""Where each dataset is published, and what else it is called. Each name is also a built-in robot."""

from typing import NamedTuple


class Entry(NamedTuple):
    url: str
    """The published folder that holds the shards."""
    aliases: tuple[str, ...] = ()
    """Other names that its folder or its metadata goes by."""


_CONVERTED = "_converted_externally_to_rlds"


def _in_bucket(name: str, *aliases: str, version: str = "0.1.0") -> tuple[str, Entry]:
    """A dataset in the Open X-Embodiment bucket. A long name also answers without its suffix."""
    short = (name.removesuffix(_CONVERTED).removesuffix("_dataset"),) if name.endswith(_CONVERTED) else ()
    return name, Entry(f"gs://gresearch/robotics/{name}/{version}", (*short, *aliases))


def _libero(suite: str, *aliases: str) -> tuple[str, Entry]:
    name = f"libero_{suite}_no_noops"
    url = f"https://huggingface.co/datasets/openvla/modified_libero_rlds/resolve/main/{name}/1.0.0"
    return name, Entry(url, (f"libero_{suite}", *aliases))


_BRIDGE = "https://rail.eecs.berkeley.edu/datasets/bridge_release/data/tfds/bridge_dataset/1.0.0"

DATASETS: dict[str, Entry] = dict(
    [
        _in_bucket("aloha_mobile", "aloha_mobile_dataset", version="0.0.1"),
        _in_bucket("asu_table_top_converted_externally_to_rlds"),
        _in_bucket("austin_buds_dataset_converted_externally_to_rlds"),
        _in_bucket("austin_sailor_dataset_converted_externally_to_rlds"),
        _in_bucket("austin_sirius_dataset_converted_externally_to_rlds"),
        _in_bucket("bc_z"),
        _in_bucket("berkeley_autolab_ur5"),
        _in_bucket("berkeley_cable_routing"),
        _in_bucket("berkeley_fanuc_manipulation"),
        _in_bucket("berkeley_gnm_cory_hall"),
        _in_bucket("berkeley_gnm_recon"),
        _in_bucket("berkeley_gnm_sac_son"),
        _in_bucket("berkeley_mvp_converted_externally_to_rlds"),
        _in_bucket("berkeley_rpt_converted_externally_to_rlds"),
        _in_bucket("bridge", "bridge_oxe"),
        ("bridge_dataset", Entry(_BRIDGE, ("bridge_orig",))),
        _in_bucket("cmu_franka_exploration_dataset_converted_externally_to_rlds"),
        _in_bucket("cmu_play_fusion"),
        _in_bucket("cmu_stretch"),
        _in_bucket("columbia_cairlab_pusht_real"),
        _in_bucket("conq_hose_manipulation", version="0.0.1"),
        _in_bucket("dlr_edan_shared_control_converted_externally_to_rlds"),
        _in_bucket("dlr_sara_grid_clamp_converted_externally_to_rlds"),
        _in_bucket("dlr_sara_pour_converted_externally_to_rlds"),
        _in_bucket("dobbe", version="0.0.1"),
        _in_bucket("droid", "droid_101", "r2d2_faceblur", version="1.0.1"),
        _in_bucket("eth_agent_affordances"),
        _in_bucket("fmb", "fmb_dataset", version="0.0.1"),
        _in_bucket("fractal20220817_data", "fractal", "rt_1"),
        _in_bucket("furniture_bench_dataset_converted_externally_to_rlds"),
        _in_bucket("iamlab_cmu_pickup_insert_converted_externally_to_rlds"),
        _in_bucket("imperialcollege_sawyer_wrist_cam"),
        _in_bucket("jaco_play"),
        _in_bucket("kaist_nonprehensile_converted_externally_to_rlds"),
        _in_bucket("kuka"),
        _in_bucket("language_table"),
        _libero("10", "liber_o10"),
        _libero("goal"),
        _libero("object"),
        _libero("spatial"),
        _in_bucket("maniskill_dataset_converted_externally_to_rlds"),
        _in_bucket("nyu_door_opening_surprising_effectiveness", "nyu_door_opening"),
        _in_bucket("nyu_franka_play_dataset_converted_externally_to_rlds"),
        _in_bucket("nyu_rot_dataset_converted_externally_to_rlds"),
        _in_bucket("plex_robosuite", version="0.0.1"),
        _in_bucket("roboturk"),
        _in_bucket("stanford_hydra_dataset_converted_externally_to_rlds"),
        _in_bucket("stanford_kuka_multimodal_dataset_converted_externally_to_rlds"),
        _in_bucket("stanford_mask_vit_converted_externally_to_rlds"),
        _in_bucket("stanford_robocook_converted_externally_to_rlds"),
        _in_bucket("taco_play"),
        _in_bucket("tokyo_u_lsmo_converted_externally_to_rlds"),
        _in_bucket("toto"),
        _in_bucket("ucsd_kitchen_dataset_converted_externally_to_rlds"),
        _in_bucket("ucsd_pick_and_place_dataset_converted_externally_to_rlds"),
        _in_bucket("uiuc_d3field"),
        _in_bucket("usc_cloth_sim_converted_externally_to_rlds"),
        _in_bucket("utaustin_mutex"),
        _in_bucket("utokyo_pr2_opening_fridge_converted_externally_to_rlds"),
        _in_bucket("utokyo_pr2_tabletop_manipulation_converted_externally_to_rlds"),
        _in_bucket("utokyo_saytap_converted_externally_to_rlds"),
        _in_bucket("utokyo_xarm_bimanual_converted_externally_to_rlds"),
        _in_bucket("utokyo_xarm_pick_and_place_converted_externally_to_rlds"),
        _in_bucket("viola"),
    ]
)

_NAMES = {alias: name for name, entry in DATASETS.items() for alias in (name, *entry.aliases)}


def registry_name(name: str) -> str | None:
    """The key in `DATASETS` for a name or an alias."""
    return _NAMES.get(name)
