"""MuJoCo renders, by default without the effects that take most of a software renderer's time."""

from typing import Any

import mujoco
import numpy as np


class Cameras:
    """`effects` keeps the model's shadows, reflections and multisampling. Geoms in `hidden_groups` are not drawn."""

    def __init__(self, model: Any, data: Any, effects: bool = False, hidden_groups: tuple[int, ...] = ()) -> None:
        self._model, self._data, self._renderers = model, data, dict[tuple[int, int], Any]()
        self._effects, self._shown = effects, mujoco.MjvOption()
        self._shown.geomgroup[list(hidden_groups)] = 0
        if not effects:
            model.vis.quality.offsamples = 0
        if not (effects and model.light_castshadow.any()):
            model.vis.quality.shadowsize = 0  # or each renderer would hold a map of 64 MB

    def shoot(self, camera: str, height: int, width: int) -> np.ndarray:
        """`[height, width, 3]` uint8 RGB."""
        if (height, width) not in self._renderers:
            # A renderer clears the whole of its buffer for each frame.
            self._model.vis.global_.offheight, self._model.vis.global_.offwidth = height, width
            renderer = self._renderers[height, width] = mujoco.Renderer(self._model, height, width)
            for effect in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
                renderer.scene.flags[effect] = self._effects
        renderer = self._renderers[height, width]
        renderer.update_scene(self._data, camera, self._shown)
        return renderer.render()

    def close(self) -> None:
        while self._renderers:
            renderer = self._renderers.popitem()[1]
            # MuJoCo frees textures in whichever context is current, which may be another renderer's.
            renderer._gl_context.make_current()
            renderer._mjr_context.free()
            renderer.close()
