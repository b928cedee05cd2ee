"""What a study found, in plain sentences."""

from collections import defaultdict

from octojax.ablate.analysis import KINDS, Analysis
from octojax.ablate.differences import Difference
from octojax.ablate.outcome import Arm
from octojax.evaluate.cells import listed

_GROUPS = {
    "expected": "{}: error is worse on the dropped source itself, and all else is inconclusive.",
    "undecided": "Inconclusive on every measure: {}. That does not show that there is no effect.",
    "one seed": "No verdict on {}: one seed does not show how much runs vary.",
}


def conclusions(analysis: Analysis) -> list[str]:
    """One for each arm that made a difference, with gains first, and then one for each group of arms that made none."""
    gains, losses, groups = [], [], defaultdict(list)
    headlines = [analysis.headlines(kind) for kind in KINDS]
    for arm in analysis.findings.arms:
        rows = [row for row in analysis.differences if row.arm == arm.name]
        decided = [row for row in rows if row.verdict in ("better", "worse")]
        if any(row.verdict == "better" or row.kind != "error" or row.target not in arm.without for row in decided):
            measures = [_measure(analysis, leading[arm.name], decided) for leading in headlines if arm.name in leading]
            line = " ".join([_opening(arm, decided), *measures])
            if any(row.verdict == "better" for row in decided):
                gains.append(line)
            else:
                losses.append(line)
        elif rows:
            group = "expected" if decided else "undecided" if any(row.interval for row in rows) else "one seed"
            groups[group].append(f"'{arm.name}'")
    rest = [line.format(listed(groups[group], 4)) for group, line in _GROUPS.items() if group in groups]
    return gains + losses + rest or ["Nothing can be compared yet."]


def _opening(arm: Arm, decided: list[Difference]) -> str:
    others = [row for row in decided if row.target not in arm.without]
    helped = [row for row in others if row.verdict == "better"]
    if not arm.without or not helped:
        return f"'{arm.name}':"
    everywhere = helped == others and any(row.target is None for row in helped)
    targets = listed(list(dict.fromkeys(row.target or "the others overall" for row in helped)))
    return f"'{arm.name}': Dropping {listed(arm.without)} makes {'the others' if everywhere else targets} better."


def _measure(analysis: Analysis, row: Difference, decided: list[Difference]) -> str:
    """An arm's overall row of one kind, and the targets that say something else."""
    shown = row.shown()
    relative = shown["relative"] and f"{shown['relative']} relative"
    interval = f"interval {shown['interval']}" if row.interval else ""
    change = ", ".join(filter(None, (shown["difference"], interval, relative)))
    text = (
        f"{row.kind.capitalize()} {analysis.scope(row)} is {row.verdict if row.interval else 'from one seed'}, "
        f"at {shown['value']} against {shown['baseline']} ({change})"
    )
    for verdict in ("better", "worse"):
        unlike = [other.target for other in decided if other.kind == row.kind and other.verdict == verdict]
        if unlike and verdict != row.verdict:
            text += f"; it is {verdict} on {listed(unlike, 4)}"
    return text + "."
