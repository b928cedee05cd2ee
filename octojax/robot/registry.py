"""The built-in robot specs, and specs in users' files."""

from pathlib import Path
from typing import Any

from octojax.errors import OctojaxError, suggest
from octojax.robot.spec import RobotSpec
from octojax.schema import read_yaml

_FOLDER = Path(__file__).with_name("specs")


def builtin_robots() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def load_robot(robot: str | Path) -> RobotSpec:
    """The spec with this built-in name, or in this YAML file."""
    path = _FOLDER / f"{robot}.yaml" if robot in builtin_robots() else Path(robot).expanduser()
    if not path.exists():
        raise OctojaxError(f"'{robot}' is neither a file nor a built-in robot. {suggest(str(robot), builtin_robots())}")
    return parse_robot(read_yaml(path), str(path))


def parse_robot(values: Any, origin: str) -> RobotSpec:
    """Validates the contents of a spec file, which may extend a built-in spec."""
    return RobotSpec.parse(_extended(values, origin), origin)


def _extended(values: Any, origin: str) -> Any:
    """Each key that is given replaces the base's whole. The name is never inherited."""
    if not isinstance(values, dict) or "extends" not in values:
        return values
    if (base := values["extends"]) not in builtin_robots():
        raise OctojaxError(f"{origin}: there is no built-in '{base}' to extend. {suggest(str(base), builtin_robots())}")
    inherited = _extended(read_yaml(_FOLDER / f"{base}.yaml"), base)
    del inherited["name"]
    return inherited | {key: value for key, value in values.items() if key != "extends"}
