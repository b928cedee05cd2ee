"""What a study has left to do, and the smallest effect that it could detect."""

from typing import Any

from rich.table import Table

from octojax.ablate.analysis import smallest_effect
from octojax.ablate.plan import Plan
from octojax.console import table
from octojax.data.cache import digest
from octojax.recipes.summary import nominal_description
from octojax.sharding.chips import CHIPS
from octojax.sharding.mesh import described_mesh
from octojax.training.config import Config
from octojax.training.cost import model_flops
from octojax.training.step import Trainer


def estimate(plan: Plan) -> dict[str, Any]:
    study, traced, rows = plan.study, dict[str, float](), list[dict[str, Any]]()

    def flops(config: Config) -> float:
        """Of a step, as `octojax plan` counts them."""
        language = config.data.language.model_copy(update={"encoder": None})  # a frozen encoder is not counted
        data = config.data.model_copy(update={"language": language})
        config = config.model_copy(update={"data": data, "accumulation": 1})
        description = nominal_description(config)
        shape = digest(description.model_dump_json(include={"model", "layout"}), config.batch_size)
        if shape not in traced:
            traced[shape] = model_flops(Trainer(config, description, described_mesh((1, 1, 1), CHIPS["cpu"])))
        return traced[shape]

    unfinished = plan.unfinished()
    for name, (arm, config, *_) in plan.designs.items():
        left = sum(name in plan.lessons or plan.runs[name, seed] in unfinished for seed in study.seeds)
        row = {"name": name, "changes": arm.changes, "steps": config.steps, "runs_left": left}
        samples = left * config.steps * config.batch_size
        rows.append(row | {"samples": samples, "flops": left and left * config.steps * flops(config)})
    totals: dict[str, Any] = {key: sum(row[key] for row in rows) for key in ("runs_left", "samples", "flops")}
    return totals | {
        "title": study.title,
        "fixed": study.fixed,
        "runs": len(rows) * len(study.seeds),
        "episodes": totals["runs_left"] * sum(plan.trials),
        "finetunes": totals["runs_left"] * len(study.finetunes),
        "weights_to_learn": len(plan.lessons),
        "smallest_effect": smallest_effect(len(study.seeds), plan.comparisons, min(plan.trials, default=None)),
        "arms": rows,
    }


def arm_table(cost: dict[str, Any]) -> Table:
    def described(changes: dict[str, Any]) -> str:
        return "; ".join(f"{key}: {value}" for key, value in changes.items())

    rows = [
        [row["name"], f"{row['steps']:,}", str(row["runs_left"]), described(row["changes"])] for row in cost["arms"]
    ]
    return table(["arm", "steps", "runs left", "changes"], rows)


def sentence(cost: dict[str, Any]) -> str:
    extras = {"episodes": "rollout episodes", "finetunes": "fine-tuning runs", "weights_to_learn": "Re-Mix search(es)"}
    return (
        f"{cost['runs_left']} of {cost['runs']} runs are left, at fixed {cost['fixed']}: {cost['samples']:,} samples "
        f"and about {cost['flops']:.2g} FLOPs"
        + "".join(f", plus {cost[key]:,} {what}" for key, what in extras.items() if cost[key])
        + f".\n{cost['smallest_effect']}"
    )
