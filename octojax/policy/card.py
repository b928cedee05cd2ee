"""The model card of an exported policy."""

import re
from collections.abc import Iterable, Sequence
from importlib.metadata import version

from octojax.checkpoint.description import Description
from octojax.codecs.embodiment import Embodiment
from octojax.policy.scenes import Scene
from octojax.robot.component import Component
from octojax.robot.spec import observation_key

_FRONT_MATTER = "---\nlibrary_name: octojax\npipeline_tag: robotics\ntags:\n- robotics\n- jax\n---"
_LIBRARIES = ("octojax", "jax", "flax", "numpy", "tokenizers")


def _text(value: object) -> str:
    """One line in which Markdown finds no markup, link or HTML."""
    marks = r"[\\`*\[\]<>&|#~$@!]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."
    return re.sub(marks, r"\\\g<0>", " ".join(str(value).split()))


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [columns, ["---"] * len(columns), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _meaning(part: Component) -> str:
    if part.kind == "gripper":
        words = [f"{part.open:g} opens" if part.relative_gripper else f"{part.open:g} is open"]
        words += [f"{part.closed:g} closes, midway holds" if part.relative_gripper else f"{part.closed:g} is closed"]
        words += ["nothing between"] * part.binary
    elif part.kind == "unknown":
        words = ["no declared meaning or unit"]
    else:
        unit = "unit unknown" if part.unit == "unknown" else f"in {part.unit}"
        unit = unit if part.scale == 1 else f"in units of {part.scale:g} {part.unit}"
        words = [f"{part.kind} ({part.mode or 'absolute'})", part.form or part.axes or "", unit, f"{part.frame} frame"]
    limits = [f"within {', '.join(f'{low:g} to {high:g}' for low, high in part.limits)}"] if part.limits else []
    return ", ".join(filter(None, words + limits))


def _columns(columns: Iterable[int]) -> str:
    return ", ".join(map(str, columns))


def _observations(description: Description, body: Embodiment) -> list[tuple[str, str]]:
    spec, rows = body.spec, []
    for slot, name in body.cameras.items():
        camera, (height, width) = spec.cameras[name], description.layout.cameras[slot]
        area = description.augmentation[slot].centre_box()[2] ** 2
        seen = f"the central {area:.0%} is" if area < 1 else "it is"
        wanted = f"uint8 {camera.colour.upper()}, height x width x 3, of any size: {seen} resized to {height} x {width}"
        wanted += ", between black bars" * description.augmentation[slot].letterbox
        wanted += ". Bottom row first" * camera.upside_down + ". None if absent" * camera.optional
        rows.append((observation_key(camera.field), wanted))
    for depth in (spec.depths[name] for name in body.depths.values()):
        rows.append((observation_key(depth.field), f"Depth, height x width, in units of {depth.scale:g} {depth.unit}"))
    for field, width in body.state_fields.items():
        parts = [f"{_columns(part.columns)}: {_meaning(part)}" for part in spec.state.values() if part.field == field]
        rows.append((observation_key(field), f"{width} numbers. {'; '.join(parts)}"))
    return rows


def _robot(description: Description, name: str) -> list[str]:
    body = description.robots[name]
    spec, actions = body.spec, []
    for label, part in spec.action.items():
        field, columns = (label, range(len(part.columns))) if part.observed else (part.field, part.columns)
        actions.append((field.removeprefix("action/"), _columns(columns), label, _meaning(part)))
    for field, unused in spec.unused_action_columns.items():
        actions.append((field.removeprefix("action/"), _columns(unused), "", "not learned, and always 0"))
    instruction = f"an instruction of up to {description.layout.prompt_length} tokens"
    forms = [instruction] * body.language + ["a goal, with the same camera keys"] * body.goals
    rate = f"{spec.control_hz:g} Hz" if spec.control_hz else "an unknown rate"
    chunk = "one array" if len(spec.command_fields) == 1 else "a dict of arrays by field"
    return [
        f"### {_text(name)}",
        f"Its task is {' or '.join(forms) or 'fixed'}. A chunk is {chunk}, with a row for each step at {rate}.",
        _table(["Observation key", "Value"], _observations(description, body)),
        _table(["Action field", "Columns", "Name", "Meaning"], actions),
    ]


def _usage(description: Description, scene: Scene) -> str:
    """Users' text appears only as Python literals, which have no line break with which to leave the code block."""
    body, layout = description.robots[scene.robot], description.layout
    values = {
        body.spec.cameras[
            name
        ].field: f"np.full(({layout.cameras[slot][0]}, {layout.cameras[slot][1]}, 3), 128, np.uint8)"
        for slot, name in body.cameras.items()
    }
    values |= {body.spec.depths[name].field: f"np.ones({layout.depths[slot]})" for slot, name in body.depths.items()}
    values |= {field: f"np.array({scene.state[field]})" for field in body.state_fields}
    task = [f"instruction={scene.instruction!r}"] if scene.instruction else ["goal=observation"] * scene.goal
    call = "chunk = policy.predict" if description.model.acts else "subtask = policy.subtask"
    lines = [
        "import numpy as np\nimport octojax\n",
        'policy = octojax.load(".")  # this folder',
        "observation = {  # stand-ins for the robot's readings",
        *(f"    {observation_key(field)!r}: {value}," for field, value in values.items()),
        "}",
        f"{call}({', '.join(['observation', *task, f'robot={scene.robot!r}'])})",
    ]
    return "\n".join(["```python", *lines, "```"])


def _abilities(description: Description) -> list[str]:
    lines, layout = [], description.layout
    if layout.trajectory and layout.history > 1:
        lines.append("In a history, each earlier observation also holds the command that followed it, under `action`.")
    if layout.trajectory and (steps := layout.trajectory.demonstration):
        lines.append(f"`predict(..., demonstration=steps)` shows it the last {steps} of such steps from the same task.")
    if not description.model.acts:
        lines.append(
            "It gives no actions itself: `octojax.load(CONTROLLER, planner=THIS)` has it lead a policy that does."
        )
    elif any(body.subtasks for body in description.robots.values()):
        lines.append("It first writes a subtask, which `policy.subtask` returns and `predict(..., subtask=)` replaces.")
    if description.texts:
        lines.append(f"`policy.generate(image, question)` writes up to {layout.answer_length} tokens of text.")
    return lines


def _provenance(description: Description) -> list[str]:
    p = description.provenance
    rows = {
        "Origin": p.origin or "Trained from random weights",
        "Steps": p.steps and f"{p.steps:,}",
        "Batch size": p.batch_size,
        "Peak learning rate": p.batch_size and f"{p.learning_rate:g}",
        "Frozen text encoder": p.text_encoder,
        "Tokenizer": p.tokenizer,
        "Data": ", ".join(f"{name} ({share:.1%})" for name, share in p.shares.items()),
        "Exported with": ", ".join(f"{name} {version(name)}" for name in _LIBRARIES),
    }
    return [
        _table(["Setting", "Value"], [row for row in rows.items() if row[1]]),
        *(f"Note: {_text(n)}" for n in p.notes),
    ]


def model_card(title: str, description: Description, parameters: int, scene: Scene) -> str:
    layout, model = description.layout, description.model
    blocks = [
        _FRONT_MATTER,
        f"# {_text(title)}",
        f"A robot policy for octojax: the {model.family} family, with {parameters:,} parameters"
        f"{' and a frozen text encoder' if description.text_encoder else ''}. It reads the latest {layout.history} "
        f"observation(s), oldest first, and returns the next {layout.horizon} action(s) in the robot's own units. "
        + description.execution.advice,
        "This folder is all that it needs. Loading runs no code from it, and checks its stored sample outputs. "
        "Those show that it behaves as it did when it was exported, and say nothing of how well it does a task.",
        "## Use",
        _usage(description, scene),
        *_abilities(description),
        "## Robots",
        *(block for name in description.robots for block in _robot(description, name)),
        "## Provenance",
        *_provenance(description),
    ]
    return "\n\n".join(blocks) + "\n"
