"""The sample builder for models that see a window of history and predict a chunk of actions."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from octojax.codecs import images
from octojax.data import order
from octojax.data.mixture import Mixture
from octojax.data.source import Places
from octojax.errors import OctojaxError
from octojax.types import Batch


class WindowBuilder:
    """Turns places in one source's episodes into rows of a batch.

    With `augment` false it makes the tensors that a policy makes when it serves: a centre crop, true colours
    and the instruction as recorded.
    """

    def __init__(self, mixture: Mixture, number: int, seed: int, augment: bool) -> None:
        self._config, self._layout, self._number, self._augment = mixture.config, mixture.layout, number, augment
        self._source, self._body, self._prompts = (
            mixture.sources[number],
            mixture.embodiments[number],
            mixture.prompts[number],
        )
        self._key = partial(order.stream_key, seed, self._source.name)

    def fill(self, batch: Batch, rows: np.ndarray, places: Places, draws: np.ndarray) -> None:
        """Writes `rows` `[N]` of a blank batch. Each row's random choices follow from its number in `draws` `[N]`."""
        steps, body, observation = self._source.steps, self._body, batch.observation
        history = places.step[:, None] + np.arange(1 - self._layout.history, 1)
        present = history >= places.first[:, None]
        history = np.maximum(history, places.first[:, None])
        goal, has_goal = self._fill_task(batch, rows, places, draws)

        batch.source[rows] = self._number
        observation.step_mask[rows] = present
        if body.state.columns:
            observation.state[rows] = body.encode_state(steps["state"][history]) * present[..., None]
            observation.state_mask[rows] = present[..., None] & body.state.mask

        # With a goal, the episode counts as ending at the goal's frame.
        end = np.where(has_goal, goal, places.last)[:, None, None]
        chunks = history[..., None] + np.arange(self._layout.horizon)
        real = (present[..., None] & (chunks <= end))[..., None]
        batch.actions[rows] = body.action.encode(steps["action"][np.minimum(chunks, end)]) * real
        batch.action_mask[rows] = real & body.action.mask

        frames = steps["stored"][np.column_stack([history, goal])]
        for slot in body.cameras:
            self._fill_camera(batch, slot, rows, frames, np.column_stack([present, has_goal]), draws)
        for slot in body.depths:
            self._fill_depth(batch, slot, rows, frames[:, :-1], present, draws)

    def _fill_task(
        self, batch: Batch, rows: np.ndarray, places: Places, draws: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Writes the instructions. Returns a later step `[N]` of each episode, and whether it is the goal `[N]`."""
        config, chance = self._config, order.uniform(self._key("task"), draws, 4)
        prompt = self._source.instruction_ids(places.step)
        if self._augment:
            prompt = self._prompts.reword(prompt, config.language.paraphrase_share, chance[:, 2:])
        tokens, mask = self._prompts.tokens(prompt, self._layout.prompt_length)
        mask &= ~(self._body.goals & (chance[:, :1] < config.goal_share))
        batch.task.tokens[rows], batch.task.token_mask[rows] = tokens * mask, mask

        wanted = (chance[:, 0] < config.goal_share + config.goal_and_language_share) | ~mask.any(axis=1)
        goal = places.step + 1 + (chance[:, 1] * (places.last - places.step)).astype(int)
        return np.minimum(goal, places.last), wanted & self._body.goals

    def _distortions(self, slot: str, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """A crop `[N, 4]` and a colour map for each row, shared by its history and its goal."""
        augmentation = self._config.augmentation(slot)
        if not self._augment:
            return np.tile(augmentation.centre_box(), (len(draws), 1)), None
        chance = order.uniform(self._key("camera", slot), draws, images.DRAWS)
        return augmentation.boxes(chance), augmentation.colours(chance)

    def _fill_camera(
        self, batch: Batch, slot: str, rows: np.ndarray, frames: np.ndarray, wanted: np.ndarray, draws: np.ndarray
    ) -> None:
        """`frames` and `wanted` are `[N, T + 1]`: the history, then the goal."""
        camera = self._body.spec.cameras[self._body.cameras[slot]]
        boxes, colours = self._distortions(slot, draws)
        # Decoding at a reduced scale is quicker, but a little unlike the resize that a served frame gets.
        decode = partial(images.decode, at_least=self._layout.cameras[slot] if self._augment else None)
        for i, t, pixels in self._read(camera.field, frames, wanted, decode):
            if camera.optional and images.is_blank(pixels):
                continue
            if t < self._layout.history:
                out, batch.observation.image_masks[slot][rows[i], t] = batch.observation.images[slot][rows[i], t], True
            else:
                out, batch.task.goal_masks[slot][rows[i]] = batch.task.goals[slot][rows[i]], True
            images.prepare(pixels, out, boxes[i], camera.colour == "bgr", None if colours is None else colours[i])

    def _fill_depth(
        self, batch: Batch, slot: str, rows: np.ndarray, frames: np.ndarray, wanted: np.ndarray, draws: np.ndarray
    ) -> None:
        camera = self._body.spec.depths[self._body.depths[slot]]
        boxes, _ = self._distortions(slot, draws)
        for i, t, depth in self._read(camera.field, frames, wanted, images.decode_depth):
            images.prepare_depth(depth, batch.observation.depths[slot][rows[i], t], boxes[i], camera.unit_size)
        batch.observation.depth_masks[slot][rows] = wanted

    def _read(
        self, field: str, frames: np.ndarray, wanted: np.ndarray, decode: Callable[[bytes], np.ndarray]
    ) -> Iterator[tuple[int, int, np.ndarray]]:
        """The row, column and pixels of each wanted frame."""
        dataset = self._source.dataset
        for (i, t), encoded in zip(np.argwhere(wanted).tolist(), dataset.frames(field, frames[wanted]), strict=True):
            try:
                pixels = decode(encoded)
            except ValueError as error:
                raise OctojaxError(f"Cannot decode '{field}' at {dataset.locate(frames[i, t])}: {error}.") from None
            yield i, t, pixels
