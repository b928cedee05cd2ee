"""Simulators behind one convention, each imported only when it is asked for.

An adapter is a module with `tasks(selection, spec, **arguments)`. It gives a picklable maker of each task that the
selection names. Their environments speak as the robot `spec` does: observations are keyed by its fields, less
`observation/`, and actions are in its units. `info` has `success` after each step, `instruction` after a reset if the
task has one, and `score` if there is a measure of progress. `metadata["render_fps"]` is the control rate, and
`render()` gives an upright RGB frame. The module may set `EPISODES`, its usual count, and `JUDGES_LAST_STEP`.
"""

import importlib
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

import gymnasium

from octojax.errors import OctojaxError, suggest

if sys.platform == "linux":
    os.environ.setdefault("MUJOCO_GL", "egl")  # MuJoCo's own default needs a screen

Tasks = dict[str, Callable[[], gymnasium.Env[Any, Any]]]
ADAPTERS = ("tabletop", "metaworld", "pusht", "aloha", "libero", "simpler")
"""Each but the first is also the name of the extra that installs its simulator."""


def select(world: str, selection: str, names: Iterable[Any], groups: Mapping[str, Iterable[Any]]) -> list[Any]:
    """The tasks in a selection of names and groups that commas separate, in any letter case."""
    known, chosen = {**{name: [name] for name in names}, **groups}, list[Any]()
    for part in selection.split(","):
        if (key := part.strip().lower()) not in known:
            raise OctojaxError(f"{world} has no task '{part}'. {suggest(key, filter(None, known))}")
        chosen += known[key]
    return list(dict.fromkeys(chosen))


def adapter(name: str) -> ModuleType:
    try:
        return importlib.import_module(f"{__name__}.{name}")
    except ModuleNotFoundError as error:
        raise OctojaxError(
            f"{name} needs {error.name}. In a clone of octojax, run: uv sync --inexact --extra {name}"
        ) from None
