"""A real Policy around a NumPy function, so that nothing is trained or compiled."""

from unittest import mock

import numpy as np

from octojax.checkpoint.description import Description
from octojax.codecs.embodiment import Embodiment, VectorCodec
from octojax.codecs.normalizer import Normalizer, Statistics
from octojax.codecs.text import TextCodec
from octojax.models.config.octo import OctoConfig
from octojax.policy import Policy
from octojax.robot import RobotSpec
from octojax.types import Layout, Slot
from tests.support import COUNTER


def _unchanged(parts):
    width = sum(part.model_size for part in parts.values())
    normalizer = Normalizer(offset=(0,) * width, scale=(1,) * width)
    statistics = Statistics.of(np.zeros((1, width)))
    return VectorCodec(statistics=statistics, normalizer=normalizer, columns=tuple(range(width)), width=width)


def stand_in(model, **fields):
    """`model(state [B, 2, s], guide)` gives chunks `[B, 6, a]`. Nothing is normalized. `fields` replace COUNTER's."""
    spec = RobotSpec.parse(COUNTER | {"cameras": {}} | fields, "spec")
    state, action = _unchanged(spec.state), _unchanged(spec.action)
    absent = {"cameras": {}, "depths": {}, "goals": False}
    widths = {"observation/state": state.width}
    body = Embodiment(spec=spec, state_fields=widths, state=state, action=action, language=False, **absent)
    slots = {f"{name}_slots": (Slot(name=name, size=x.width),) for name, x in (("state", state), ("action", action))}
    description = Description(
        model=OctoConfig(),
        layout=Layout(history=2, horizon=6, prompt_length=0, vocabulary=1, **absent, **slots),
        robots={spec.name: body},
        augmentation={},
        tokenizer=TextCodec.of_words([]).definition,
        text_encoder=None,
    )

    def sample(observation, task, mask, seed, guide):
        return model(observation.state, guide)

    with mock.patch("octojax.policy.policy.sampler", return_value=sample), mock.patch.object(Description, "blueprint"):
        return Policy(description, {})
