"""One robot for each dataset in Octo's statistics."""

from collections.abc import Collection

from octojax.checkpoint.octo.architecture import Architecture, Settings
from octojax.checkpoint.oxe_robots import action_codec, known_spec, plain_spec, stateless
from octojax.codecs.embodiment import Embodiment
from octojax.data.oxe import MIXTURES
from octojax.errors import OctojaxError
from octojax.robot import RobotSpec

_QUANTILES = {"p01": "q01", "p99": "q99"}


def _spec(name: str, width: int, data: Settings, cameras: Collection[str]) -> RobotSpec:
    """A name means what the registry says only if the data went through Octo's transform for that name."""
    fed = data.get("image_obs_keys")
    plain = plain_spec(name, width, [camera for camera in cameras if fed is None or fed.get(camera)])
    standard = "standardize_fn" not in data or "oxe_standardization_transforms" in str(data["standardize_fn"])
    return known_spec(name, plain, fed) if name in MIXTURES["magic-soup"] and standard else plain


def embodiment(
    name: str, statistics: Settings, data: Settings, architecture: Architecture, language: bool, goals: bool
) -> Embodiment:
    """`data` holds the dataset's own settings in Octo's config, if it has any."""
    stored = {_QUANTILES.get(key, key): values for key, values in statistics["action"].items()}
    if (width := len(stored["mean"])) != architecture.action_width:
        raise OctojaxError(
            f"{name} has {width} action columns and the head has {architecture.action_width}. This can't be imported "
            "exactly: Octo's sampler fills spare columns with other noise than ours."
        )
    if (method := data.get("action_proprio_normalization_type", "normal")) not in ("normal", "bounds"):
        raise OctojaxError(f"{name} has the normalization '{method}'. Only 'normal' and 'bounds' can be imported.")
    spec = _spec(name, width, data, architecture.cameras)
    return stateless(spec, action_codec(name, stored, spec, method == "bounds", width), language, goals)
