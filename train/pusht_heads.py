"""Trains a flow head and an MSE head on a Push-T recording, and compares their coverage on the same unseen starts."""

import argparse
from pathlib import Path

import octojax
from octojax.console import stdout
from octojax.evaluate.comparison import compare

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="a zarr file in Diffusion Policy's format")
parser.add_argument("out", type=Path)
parser.add_argument("goal", choices=["centre", "corner"], help="the recording's: at (256, 256), or at (356, 356)")
parser.add_argument("--steps", type=int, default=20_000)
parser.add_argument("--episodes", type=int, default=50)
parser.add_argument("--max-steps", type=int, help="by default, Push-T's 300")
arguments = parser.parse_args()

root = Path(__file__).parent.parent
data, results = {"path": arguments.data, "robot": str(root / "data/robots/pusht_keypoints.yaml")}, []
for head in ("flow", "mse"):
    settings = {"model.head.kind": head, "steps": arguments.steps}
    run = octojax.train(root / "configs/pusht.py", [data], out=arguments.out / head, overrides=settings)
    how = {"execution_horizon": 8, "max_steps": arguments.max_steps, "out": arguments.out / head / "rollouts"}
    results.append(octojax.roll_out(octojax.load(run), f"pusht/{arguments.goal}", arguments.episodes, name=head, **how))
    stdout.print(head, results[-1].table())
lead = compare(*results).overall.score
print(f"Coverage of flow (A) less that of MSE (B): {lead.difference:.3f}, within {lead.interval}: {lead.verdict}")
