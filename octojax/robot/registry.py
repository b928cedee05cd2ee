"""The built-in robot specs, and specs in users' files."""

from pathlib import Path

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
    return RobotSpec.parse(read_yaml(path), str(path))
