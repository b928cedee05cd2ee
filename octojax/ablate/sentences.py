"""What a study found, in plain sentences."""

from octojax.ablate.analysis import KINDS, Analysis
from octojax.ablate.differences import Difference
from octojax.ablate.outcome import Arm
from octojax.evaluate.cells import listed


def conclusions(analysis: Analysis) -> list[str]:
    """One for each arm that has a verdict, with gains first, and then one for each group of arms that have none."""
    found, undecided, alone = [], [], []
    headlines = [analysis.headlines(kind) for kind in KINDS]
    for arm in analysis.findings.arms:
        rows = [row for row in analysis.differences if row.arm == arm.name]
        decided = [row for row in rows if row.verdict in ("better", "worse")]
        if decided:
            leading = [rows[arm.name] for rows in headlines if arm.name in rows]
            helps = any(row.verdict == "better" for row in decided)
            found.append((not helps, " ".join(_opening(arm, decided) + [_measure(arm, x, decided) for x in leading])))
        elif rows:
            (undecided if any(row.interval for row in rows) else alone).append(f"'{arm.name}'")
    lines = [line for _, line in sorted(found, key=lambda item: item[0])]
    if undecided:
        lines.append(
            f"Inconclusive: {listed(undecided)} could not be told from the baseline on any measure. That does not "
            "show that there is no effect."
        )
    if alone:
        lines.append(f"No verdict on {listed(alone)}: one seed does not show how much runs vary.")
    return lines or ["Nothing can be compared yet."]


def _opening(arm: Arm, decided: list[Difference]) -> list[str]:
    others = [row for row in decided if row.target not in arm.without]
    helped = [row for row in others if row.verdict == "better"]
    if not arm.without or not helped:
        return [f"'{arm.name}':"]
    everywhere = helped == others and any(row.target is None for row in helped)
    targets = listed(list(dict.fromkeys(row.target or "the others overall" for row in helped)))
    return [f"Dropping {listed(arm.without)} makes {'the others' if everywhere else targets} better ('{arm.name}')."]


def _measure(arm: Arm, row: Difference, decided: list[Difference]) -> str:
    """An arm's overall row of one kind, and the targets that say something else."""
    shown = row.shown()
    rest = arm.without and row.kind == "error"
    where = f"on {row.target}" if row.target else "on the other sources" if rest else "overall"
    change = ", ".join(filter(None, (shown["difference"], shown["relative"] and f"{shown['relative']} relative")))
    text = f"{row.kind.capitalize()} {where} is {row.verdict if row.interval else 'from one seed'}"
    if row in decided:
        text += f", at {shown['value']} against {shown['baseline']} ({change})"
    for verdict in ("better", "worse"):
        unlike = [other.target for other in decided if other.kind == row.kind and other.verdict == verdict]
        if unlike and verdict != row.verdict:
            text += f"; it is {verdict} on {listed(unlike, 4)}"
    return text + "."
