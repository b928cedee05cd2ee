"""The policy's error in each component, beside the baselines'."""

import numpy as np

from octojax.evaluate.errors import distances, unit
from octojax.evaluate.offline import chunks
from octojax.evaluate.offline.estimates import Estimate, episode_means
from octojax.evaluate.offline.frames import Frames
from octojax.evaluate.offline.report import Baseline, ComponentErrors, Errors


def _baseline(policy: np.ndarray, baseline: np.ndarray) -> Baseline:
    lead = Estimate.of(baseline - policy, lowest=-np.inf)
    low, high = lead.interval or (-np.inf, np.inf)
    verdict = "better" if low > 0 else "worse" if high < 0 else "unclear"
    return Baseline.model_validate({"error": Estimate.of(baseline), "policy_lead": lead, "policy_is": verdict})


def score(frames: Frames, steps: np.ndarray, predicted: np.ndarray) -> dict[str, ComponentErrors]:
    """From the policy's chunks `[N, H, a]` at these steps `[N]`."""
    spec, episodes, (truth, mask) = frames.body.spec, frames.episode_of(steps), chunks.recorded(frames, steps)
    rivals = [distances(spec, actions, truth) for actions in (predicted, *chunks.baselines(frames, steps))]

    def errors(name: str, ahead: slice) -> Errors:
        policy, still, last = (episode_means(each[name][:, ahead], mask[:, ahead], episodes) for each in rivals)
        return Errors(
            policy=Estimate.of(policy),
            hold_still=_baseline(policy, still) if chunks.stillness(spec, name) else None,
            repeat_last=_baseline(policy, last),
        )

    return {
        name: ComponentErrors(
            unit=unit(part),
            hold_still_is=meaning.words if (meaning := chunks.stillness(spec, name)) else None,
            first_step=errors(name, slice(1)),
            whole_chunk=errors(name, slice(None)),
        )
        for name, part in spec.action.items()
    }
