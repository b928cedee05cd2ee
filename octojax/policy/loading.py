"""From a checkpoint's folder to a policy."""

from pathlib import Path

import numpy as np

from octojax import sharding
from octojax.checkpoint.store import Checkpoint
from octojax.console import say
from octojax.data.cache import cache_root
from octojax.errors import OctojaxError
from octojax.nn import lora, quantized
from octojax.policy import samples
from octojax.policy.policy import Policy
from octojax.schema import Precision

_FARTHEST = 0.25
"""For the median error of a quantized export's sample outputs. That of unrelated values from -1 to 1 is 0.59."""


def load(path: str | Path, precision: Precision = "auto", bits: int | None = None) -> Policy:
    """An export must first reproduce its samples. They are float32's, whose results hardly depend on the hardware."""
    if bits not in (None, 8, 4):
        raise OctojaxError(f"bits must be 8 or 4, and is {bits!r}.")
    sharding.keep_compiled_programs(cache_root() / "xla")
    checkpoint = Checkpoint.find(path)
    if bits and not checkpoint.bits:
        return _quantized(checkpoint, precision, bits)
    if bits and bits != checkpoint.bits:
        raise OctojaxError(f"{checkpoint.path} was fine-tuned on {checkpoint.bits}-bit weights. Load it without bits.")
    description = checkpoint.description
    parts = description, checkpoint.weights(), checkpoint.text_encoder()
    if description.exported:
        samples.verify(exact := Policy(*parts, "float32"), checkpoint)
        if sharding.compute_dtype(precision, description.model.width) == np.float32:
            return exact
        del exact  # and its copy of the weights on the device
    return Policy(*parts, precision)


def _quantized(checkpoint: Checkpoint, precision: Precision, bits: int) -> Policy:
    """The float32 model may not fit here, so an export's samples are run on the quantized one."""
    description = checkpoint.description
    if not (names := description.blueprint("bfloat16").shrinkable):
        raise OctojaxError(f"{checkpoint.path} has no linear layer to quantize. Load it without bits.")
    weights = checkpoint.by_layer(lambda layer: quantized.shrink(lora.merge(layer), names, bits))
    policy = Policy(description, weights, checkpoint.text_encoder(), precision)
    if description.exported and (errors := samples.drift(policy, checkpoint)).size:
        moved = f"its sample outputs move by a median of {np.median(errors):.2g}, and by up to {errors.max():.2g}"
        if not np.median(errors) <= _FARTHEST:
            raise OctojaxError(
                f"In {bits} bits, {checkpoint.path} is not the policy that was exported: {moved}. "
                "Load it with more bits. Without any, the check is exact and tells whether the code has changed."
            )
        say(f"{checkpoint.path} is in {bits} bits, and {moved}, in normalized units.")
    return policy
