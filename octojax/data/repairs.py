"""Some cameras were published with red and blue swapped. Works out whether this copy of them still is."""

from typing import Literal

from octojax.data.dataset import Dataset
from octojax.data.rlds.metadata import CONVERSION_FILE
from octojax.data.storage import Folder
from octojax.errors import OctojaxError
from octojax.robot import RobotSpec
from octojax.robot.spec import Camera
from octojax.schema import Record, parse_yaml

_RESIZED = (256, 256), "jpeg"
"""What rlds_dataset_mod, which also repairs the colours, makes of every camera."""


class Conversion(Record):
    """What `octojax data convert` did, stored beside the shards that it wrote."""

    format_version: Literal[1] = 1
    source: str
    """The fingerprint of the dataset that was converted."""
    size: int
    quality: int
    repaired: tuple[str, ...]
    """Cameras that were published as BGR and are RGB here, by field."""
    swapped: tuple[str, ...]
    """Those of them that this conversion turned, the rest having been repaired before."""
    skipped: int
    """Corrupt episodes that were left out."""

    @classmethod
    def read(cls, folder: Folder) -> Conversion | None:
        contents, path = folder.file(CONVERSION_FILE), folder.path(CONVERSION_FILE)
        return None if contents is None else cls.parse(parse_yaml(contents, path), path)


def _with_colours(spec: RobotSpec, rgb: set[str]) -> RobotSpec:
    cameras = {
        name: camera.model_copy(update={"colour": "rgb"}) if name in rgb else camera
        for name, camera in spec.cameras.items()
    }
    return spec.model_copy(update={"cameras": cameras})


def repaired(spec: RobotSpec) -> RobotSpec:
    """The spec without its dataset's fault. A policy takes RGB from such a camera, whichever copy it learned from."""
    return _with_colours(spec, {name for name, camera in spec.cameras.items() if camera.published})


def as_stored(spec: RobotSpec, dataset: Dataset, answer: bool | None) -> RobotSpec:
    """The spec with each camera's colour order in this copy. `answer` is the user's word on whether it is repaired."""
    if not (faulty := {name: camera for name, camera in spec.cameras.items() if camera.published}):
        if answer is not None:
            raise OctojaxError(f"{spec.name} has no camera that needs repair. Take it out of data.repaired.")
        return spec
    recorded = conversion.repaired if (conversion := Conversion.read(dataset.folder)) else ()
    if recorded and answer is False:
        raise OctojaxError(f"{dataset.folder} was repaired when it was converted. Take it out of data.repaired.")

    def is_repaired(camera: Camera) -> bool:
        if camera.field in recorded or answer is not None:
            return camera.field in recorded or bool(answer)
        field = dataset.fields[camera.field]
        form, raw = (field.shape[:2], field.encoding), camera.published and tuple(dict(camera.published).values())
        if conversion or (form == raw) == (form == _RESIZED):  # the form of a converted copy shows nothing
            raise OctojaxError(
                f"'{camera.field}' of {spec.name} was published with red and blue swapped, and nothing shows whether "
                f"{dataset.folder} has been repaired. If its frames' colours are right, pass "
                f"--set data.repaired.{dataset.name}=true, and if they are swapped, =false."
            )
        return form == _RESIZED

    return _with_colours(spec, {name for name, camera in faulty.items() if is_repaired(camera)})
