"""Another project's arrays under our names."""

import re
from collections.abc import Iterable

import numpy as np

from octojax.errors import OctojaxError
from octojax.nn.weights import Weights


def _regroups(theirs: tuple[int, ...], ours: tuple[int, ...]) -> bool:
    """Whether one shape is the other with neighbouring axes merged or split, which a transposed one is not."""
    a, b = ({1, *np.cumprod(shape).tolist()} for shape in (theirs, ours))
    return max(a) == max(b) and (a <= b or b <= a)


def renamed(arrays: Iterable[tuple[str, np.ndarray]], renames: dict[str, str], shapes: Weights) -> Weights:
    """Each of their arrays fills exactly one of our `shapes`, after every pattern in `renames` has had its turn."""
    weights: Weights = {}
    for theirs, array in arrays:
        name = theirs
        for pattern, replacement in renames.items():
            name = re.sub(pattern, replacement, name)
        if name not in shapes or name in weights:
            raise OctojaxError(f"The array '{theirs}' has no place in the model that the config describes.")
        if not _regroups(array.shape, shape := shapes[name].shape):
            raise OctojaxError(f"The array '{theirs}' is {array.shape}, and the config calls for {shape}.")
        if not np.isfinite(array).all():
            raise OctojaxError(f"The array '{theirs}' holds a NaN or an infinity. Import an earlier step.")
        weights[name] = np.asarray(array, np.float32).reshape(shape)
    if missing := sorted(shapes.keys() - weights.keys()):
        raise OctojaxError(f"The checkpoint lacks {len(missing)} of the model's weights. The first is '{missing[0]}'.")
    return weights
