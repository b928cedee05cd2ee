"""Each registry entry's TFDS features: from its real files where they are at hand, and else as it is documented."""

import json

import numpy as np
import tensorflow_datasets as tfds

F = tfds.features


def _vector(size, dtype=np.float32):
    return F.Tensor(shape=(size,), dtype=dtype)


def _image(height, width, encoding="jpeg"):
    return F.Image(shape=(height, width, 3), encoding_format=encoding)


def _episode(observation, step, **rest):
    common = {"is_first": np.bool_, "is_last": np.bool_, "is_terminal": np.bool_, "reward": F.Scalar(np.float32)}
    return F.FeaturesDict({"steps": F.Dataset({"observation": observation, **common, **step}), **rest})


def _toto():
    observation = {"image": _image(480, 640, None), "state": _vector(7)}
    observation |= {"natural_language_embedding": _vector(512), "natural_language_instruction": np.str_}
    action = {"world_vector": _vector(3), "rotation_delta": _vector(3)}
    return _episode(observation, {"action": action | {"open_gripper": np.bool_, "terminate_episode": np.float32}})


def _language_table():
    observation = {"rgb": _image(360, 640), "instruction": _vector(512, np.int32)}
    observation |= {"effector_translation": _vector(2), "effector_target_translation": _vector(2)}
    return _episode(observation, {"action": _vector(2)}, episode_id=np.str_)


def _furniture_bench():
    observation = {"image": _image(224, 224), "wrist_image": _image(224, 224), "state": _vector(35)}
    step = {"action": _vector(8), "language_instruction": F.Text(), "language_embedding": _vector(512)}
    step |= {"discount": F.Scalar(np.float32), "skill_completion": F.Scalar(np.float32)}
    notes = {name: F.Text() for name in ("file_path", "furniture", "initial_randomness")}
    return _episode(observation, step, episode_metadata=notes)


def _droid():
    sizes = {"cartesian": 6, "gripper": 1, "joint": 7}
    positions, speeds = (
        {f"{k}_{x}": _vector(n, np.float64) for k, n in sizes.items()} for x in ("position", "velocity")
    )
    cameras = {f"{name}_left": _image(180, 320) for name in ("exterior_image_1", "exterior_image_2", "wrist_image")}
    step = {"action": _vector(7, np.float64), "action_dict": positions | speeds, "discount": F.Scalar(np.float32)}
    step |= {"language_instruction" + suffix: np.str_ for suffix in ("", "_2", "_3")}
    return _episode(cameras | positions, step, episode_metadata={"file_path": np.str_, "recording_folderpath": np.str_})


def schema(real_data, name):
    """The features, and the name in the dataset's metadata."""
    documented = {
        "toto": _toto,
        "language_table": _language_table,
        "furniture_bench_dataset_converted_externally_to_rlds": _furniture_bench,
        "droid": _droid,
    }
    if name in documented:
        return documented[name](), {"droid": "droid_101"}.get(name, name)
    if name in ("libero_object_no_noops", "libero_goal_no_noops"):
        return schema(real_data, "libero_spatial_no_noops")[0], name.removesuffix("_no_noops")
    (info,) = real_data.glob(f"{'rlds' if name == 'bridge_dataset' else 'schemas'}/{name}/*/dataset_info.json")
    return F.FeatureConnector.from_config(info.parent), json.loads(info.read_text())["name"]
