"""Made-up results of studies."""

from octojax.ablate.outcome import Arm, Findings, Measured, Outcome


def findings(values, kind="error", trials=None, arms=(), **changes):
    """`values` is by arm, then by target, and then by seed. `changes` are fields of Outcome, by arm."""
    described = {arm.name: arm for arm in arms}
    outcomes = [
        Outcome(
            arm=arm,
            seed=seed,
            measures=[
                Measured(kind=kind, target=target, value=value, trials=trials)
                for target, value in zip(targets, run, strict=True)
            ],
            **{field: by_arm[arm] for field, by_arm in changes.items()},
        )
        for arm, targets in values.items()
        for seed, run in enumerate(zip(*targets.values(), strict=True))
    ]
    return Findings(
        title="A study",
        fixed="steps",
        arms=[described.get(name, Arm(name=name)) for name in values],
        seeds=sorted({run.seed for run in outcomes}),
        outcomes=outcomes,
    )


def failing(found, *runs):
    outcomes = [
        Outcome(arm=run.arm, seed=run.seed, failure="Out of memory.") if (run.arm, run.seed) in runs else run
        for run in found.outcomes
    ]
    return found.model_copy(update={"outcomes": tuple(outcomes)})
