"""Any environment that `gymnasium.make` knows."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from octojax.console import say
from octojax.errors import OctojaxError
from octojax.sim.adapters import ADAPTERS, Tasks


def tasks(
    name: str, filmed: bool, limit: int | None, /, success_return: float | None = None, **arguments: Any
) -> Tasks:
    """`arguments` go to `gymnasium.make`. An episode that reaches the step `limit` is judged there."""
    try:
        threshold = None if success_return is None else float(success_return)
    except TypeError, ValueError:
        raise OctojaxError(f"success_return must be a number, not {success_return!r}.") from None
    if filmed:
        with _make(name, arguments) as env:
            if "rgb_array" in env.metadata.get("render_modes", ()):
                arguments = {"render_mode": "rgb_array"} | arguments
            else:
                say(f"{name} renders no RGB frames, so there will be no videos.")
    return {name: partial(Registered, name, threshold, limit, arguments)}


def _make(name: str, arguments: Mapping[str, Any]) -> gymnasium.Env[Any, Any]:
    try:
        return gymnasium.make(name, **arguments)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise OctojaxError(
            f"Gymnasium cannot make '{name}': {error}\nWrite MODULE:ID to import the module that registers it. "
            f"The ready adapters are {', '.join(ADAPTERS)}."
        ) from None


class Registered(gymnasium.Wrapper[Any, Any, Any, Any]):
    """An observation that is one array becomes `image` or `state`. The `score` is the episode's return.

    Success is `info`'s `success` or `is_success` at any step. Failing those, it is a return of `success_return` or
    more, by default the environment's own threshold.
    """

    def __init__(
        self, name: str, success_return: float | None, limit: int | None, arguments: Mapping[str, Any]
    ) -> None:
        env = _make(name, arguments)
        super().__init__(gymnasium.wrappers.TimeLimit(env, limit) if limit else env)
        self._name, self._asked, self._discrete = name, success_return, isinstance(self.action_space, spaces.Discrete)
        self._threshold: Any = getattr(env.spec, "reward_threshold", None) if self._asked is None else self._asked
        # Outside the adapters, a frame rate says nothing certain about the control rate.
        self.metadata = {key: value for key, value in self.env.metadata.items() if key != "render_fps"}
        if self._discrete:
            self.action_space = spaces.Box(-np.inf, np.inf, (1,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._return, self._judged = 0.0, False
        return self._named(observation), {key: info[key] for key in ("instruction", "goal") if key in info}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._discrete:
            space: Any = self.env.action_space
            action = int(np.clip(np.rint(action[0]), space.start, space.start + space.n - 1))
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._return += float(reward)
        told: dict[str, Any] = {}
        if (success := info.get("success", info.get("is_success"))) is not None and self._asked is None:
            told["success"], self._judged = bool(success), True
        if terminated or truncated:
            told["score"] = self._return
            if not self._judged and self._threshold is None:
                raise OctojaxError(
                    f"{self._name} has neither `success` in its info nor a reward threshold. Say which return counts "
                    "as a success, with --env-arg success_return=NUMBER."
                )
            told.setdefault("success", not self._judged and self._return >= self._threshold)
        return self._named(observation), float(reward), terminated, truncated, told

    @staticmethod
    def _named(observation: Any) -> Any:
        if isinstance(observation, Mapping):
            return observation
        return {"image" if np.ndim(observation) == 3 else "state": observation}
