"""What LIBERO's files say of its tasks, read without running anything in them."""

import codecs
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from octojax.errors import OctojaxError

_ALLOWED = {
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("_codecs", "encode"): codecs.encode,
}


class _Arrays(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it calls {module}.{name}")
        return _ALLOWED[module, name]


def initial_states(path: Path) -> np.ndarray:
    """`[starts, n]` simulator states, from an array that `torch.save` wrote."""
    try:
        with zipfile.ZipFile(path) as archive, archive.open("archive/data.pkl") as file:
            return np.asarray(_Arrays(file).load(), np.float64)
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, pickle.UnpicklingError) as error:
        raise OctojaxError(f"{path} does not hold LIBERO's initial states ({error}). Reinstall hf-libero.") from None


def instruction(task: str) -> str:
    """The benchmark takes it from a task's name. The wording inside the task's file is often another."""
    return re.sub(r"^[A-Z_]+SCENE\d+_", "", task).replace("_", " ")
