"""Simulators behind one convention, each imported only when it is asked for.

An adapter is a module with `tasks(selection, spec, **arguments)`. It gives a picklable maker of each task that the
selection names. Their environments speak as the robot `spec` does: observations are keyed by its fields, less
`observation/`, and actions are in its units. `info` has `success` after each step, `instruction` after a reset if the
task has one, and `score` if there is a measure of progress. `metadata["render_fps"]` is the control rate, and
`render()` gives an upright RGB frame.
"""

import importlib
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import gymnasium

from octojax.errors import OctojaxError

if sys.platform == "linux":
    os.environ.setdefault("MUJOCO_GL", "egl")  # MuJoCo's own default needs a screen

Tasks = dict[str, Callable[[], gymnasium.Env[Any, Any]]]
ADAPTERS = ("tabletop", "metaworld", "pusht", "aloha", "libero", "simpler")
"""Each but the first is also the name of the extra that installs its simulator."""


def adapter(name: str) -> ModuleType:
    try:
        return importlib.import_module(f"{__name__}.{name}")
    except ModuleNotFoundError as error:
        raise OctojaxError(f"{name} needs {error.name}. In a clone of octojax, run: pip install '.[{name}]'") from None
